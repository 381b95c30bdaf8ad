#include "log/query/roster.h"

#include <search.h>

#include "event/fields.h"
#include "event/totals.h"

static int compare_ids(const void *left, const void *right)
{
	return strcmp(((const struct roster_entry *)left)->id,
		      ((const struct roster_entry *)right)->id);
}

static struct roster_entry *find(const struct roster *roster, char *id)
{
	struct roster_entry key = { .id = id };
	struct roster_entry **found = tfind(&key, &roster->by_id, compare_ids);

	return found ? *found : NULL;
}

static void entry_free(struct roster_entry *entry)
{
	if (!entry)
		return;
	free(entry->id);
	free(entry->name);
	free(entry->policy_name);
	free(entry->mode);
	free(entry->cgroup);
	bailiff__sandbox_start__free_unpacked(entry->labelled, NULL);
	free(entry);
}

static struct roster_entry *take_out(struct roster *roster, struct roster_entry *entry)
{
	tdelete(entry, &roster->by_id, compare_ids);
	TAILQ_REMOVE(&roster->all, entry, link);
	roster->count--;
	return entry;
}

void roster_init(struct roster *roster)
{
	*roster = (struct roster){ 0 };
	TAILQ_INIT(&roster->all);
}

void roster_clear(struct roster *roster)
{
	while (!TAILQ_EMPTY(&roster->all))
		entry_free(take_out(roster, TAILQ_FIRST(&roster->all)));
	entry_free(TAKE(roster->ended));
	free(TAKE(roster->host));
}

static void replace(char **text, const char *with)
{
	if (*text && (!*with || strcmp(*text, with) == 0))
		return;
	free(*text);
	*text = xstrdup(with);
}

static Bailiff__SandboxStart *copy_labels(const Bailiff__SandboxStart *start)
{
	Bailiff__SandboxStart part = BAILIFF__SANDBOX_START__INIT;
	AUTO_FREE uint8_t *bytes = NULL;

	part.labels = start->labels;
	part.n_labels = start->n_labels;
	bytes = xcalloc(bailiff__sandbox_start__get_packed_size(&part) + 1, 1);
	return bailiff__sandbox_start__unpack(NULL, bailiff__sandbox_start__pack(&part, bytes),
					      bytes);
}

/* From a start record, or a reload's. */
static struct roster_entry *enter(struct roster *roster, const Bailiff__Event *event)
{
	struct roster_entry *entry = find(roster, event->sandbox_id);

	if (!entry) {
		entry = xcalloc(1, sizeof(*entry));
		*entry = (struct roster_entry){
			.id = xstrdup(event->sandbox_id),
			.name = xstrdup(event->sandbox),
			.cgroup = field_text(event->start->cgroup),
			.started = event->time,
			.labelled = copy_labels(event->start),
			.totals = BAILIFF__TOTALS__INIT,
		};
		if (!entry->labelled || !tsearch(entry, &roster->by_id, compare_ids))
			abort();
		TAILQ_INSERT_TAIL(&roster->all, entry, link);
		roster->count++;
	}
	replace(&entry->policy_name, event->start->policy_name);
	replace(&entry->mode, event->start->mode);
	if (*event->start->host)
		replace(&roster->host, event->start->host);
	return entry;
}

void roster_restore(struct roster *roster, const Bailiff__SegmentHeader *header)
{
	struct roster_entry *entry, *next;

	roster->headers += header->number != 0;
	for (size_t i = 0; i < header->n_live; i++) {
		const Bailiff__LiveSandbox *live = header->live[i];

		if (!live->start || !live->start->start || !live->totals)
			continue;
		entry = enter(roster, live->start);
		entry->header = roster->headers;
		entry->totals = totals_without_hits(live->totals);
	}
	/* These ended in segments that were not read. */
	for (entry = TAILQ_FIRST(&roster->all); entry && !header->continued; entry = next) {
		next = TAILQ_NEXT(entry, link);
		if (entry->header != roster->headers)
			entry_free(take_out(roster, entry));
	}
}

struct roster_entry *roster_add(struct roster *roster, const Bailiff__Event *event)
{
	struct roster_entry *entry;

	entry_free(TAKE(roster->ended));
	if (event->agent && *event->agent->host)
		replace(&roster->host, event->agent->host);
	if (!*event->sandbox_id)
		return NULL;
	entry = event->start ? enter(roster, event) : find(roster, event->sandbox_id);
	if (entry)
		totals_add(&entry->totals, event);
	if (entry && event->end)
		roster->ended = take_out(roster, entry);
	return entry;
}
