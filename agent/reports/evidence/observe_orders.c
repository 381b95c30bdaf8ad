/* What operators did: their approvals, their acceptances, and who gave each order. */
#include <errno.h>

#include "base/clock.h"
#include "base/text.h"
#include "event/fields.h"
#include "event/started.h"
#include "reports/evidence/assess.h"

char *caller_text(const Bailiff__Caller *caller, bool in_full)
{
	AUTO_FREE char *user = NULL, *login = NULL, *job = NULL, *pod = NULL;
	bool other;

	if (!caller)
		return xstrdup("not on record");
	user = field_text(caller->user);
	login = field_text(caller->login);
	job = in_full ? field_text(caller->job) : xstrdup("");
	pod = in_full ? field_text(caller->pod) : xstrdup("");
	other = *login && !is(login, user);
	return xasprintf("%s%s%s%s%s%s%s", user, other ? ", logged in as " : "", other ? login : "",
			 *job ? ", job " : "", job, *pod ? ", pod " : "", pod);
}

void note_order(struct assessment *assessment, const Bailiff__Event *event, const char *order,
		const char *object, const Bailiff__Caller *caller)
{
	AUTO_FREE char *who = caller_text(caller, true);
	bool lifts = is(order, "reload") || is(order, "detach");
	char time[TIME_TEXT_SIZE];

	RANK(&assessment->tables[TABLE_ORDERS],
	     ((struct tally){ .seq = event->seq, .rank = lifts ? 2 : is(order, "apply") }),
	     time_format(event->time, 0, time), order, object, who);
}

/* The latest time for which a digest was approved. Either end is 0 if there has been none. */
struct approval {
	uint64_t since, until;
};

static void observe_approval(struct assessment *assessment, const Bailiff__Event *event)
{
	AUTO_FREE char *target = field_text(event->target), *who = caller_text(event->caller, true);
	struct approval *own = map_add_text(&assessment->approved, target, sizeof(*own));
	/* The kind alone says that some digest of it has been approved. */
	struct approval *kind =
		map_add(&assessment->approved, target, strcspn(target, "="), sizeof(*kind));
	bool withdraws = event_is(event, ACTION_AGENT_WITHDRAW);
	AUTO_FREE char *why = xasprintf("%s%s", withdraws ? "Withdrawn: " : "", event->detail);
	char time[TIME_TEXT_SIZE];

	if (withdraws)
		own->until = own->until ?: event->time;
	else if (!own->since || own->until)
		*own = (struct approval){ .since = event->time };
	if (!withdraws)
		kind->since = kind->since ?: event->time;
	TALLY(&assessment->tables[TABLE_APPROVALS], 0, event->seq,
	      time_format(event->time, 0, time), target, why, who);
}

static char *acceptance_key(unsigned host, const char *id)
{
	return xasprintf("%u %s", host, id);
}

static void observe_acceptance(struct assessment *assessment, const Bailiff__Event *event)
{
	const Bailiff__Accepted *accepted = event->accepted;
	AUTO_FREE char *key = acceptance_key(assessment->host->number, accepted->sandbox_id);
	AUTO_FREE char *name = field_text(event->target), *who = caller_text(event->caller, true);
	AUTO_FREE char *controls = NULL;
	char time[TIME_TEXT_SIZE];
	size_t size;
	FILE *out;

	if (!map_find_text(&assessment->host->part->manifest->sandboxes, accepted->sandbox_id))
		return;
	acceptances_add(assessment->accepted, accepted->sandbox_id, accepted->controls,
			accepted->n_controls);
	out = open_memstream(&controls, &size);
	for (size_t i = 0; i < accepted->n_controls; i++)
		fprintf(out, "%s%s", i ? ", " : "", accepted->controls[i]);
	fclose(out);
	if (accepted->n_controls == assessment->mapping->count)
		free(TAKE_AS(controls, xstrdup("every control")));
	VEC_PUSH((struct strings *)map_add_text(&assessment->reasons, key, sizeof(struct strings)),
		 xasprintf("Accepted for %s by %s: %s", controls, who, event->detail));
	TALLY(&assessment->tables[TABLE_ACCEPTANCES], 0, event->seq,
	      time_format(event->time, 0, time), name, controls, event->detail, who);
}

void observe_order(struct assessment *assessment, const Bailiff__Event *event)
{
	if (event_is_approval(event))
		observe_approval(assessment, event);
	else if (event->accepted && event_is(event, ACTION_AGENT_ACCEPT))
		observe_acceptance(assessment, event);
	else if (event->applied && map_find_text(&assessment->host->part->manifest->sandboxes,
						 event->applied->sandbox_id))
		note_order(assessment, event, "apply", event->applied->sandbox, event->caller);
}

/* An operation may be recorded after an approval that it preceded, so the times count too. */
static bool was_approved(const struct assessment *assessment, const char *key, uint64_t time)
{
	const struct approval *approval = map_find_text(&assessment->approved, key);

	return approval && approval->since && approval->since <= time;
}

static bool was_withdrawn(const struct assessment *assessment, const char *key, uint64_t time)
{
	const struct approval *approval = map_find_text(&assessment->approved, key);

	return approval && approval->until && approval->until <= time;
}

enum approval_result approval_of(const struct assessment *assessment, enum approval_kind kind,
				 const char *hex, uint64_t time)
{
	enum approval_result pinned = manifest_approval(assessment->manifest, kind, hex);
	AUTO_FREE char *key = xasprintf("%s=%s", approval_kind_name(kind), hex);

	if (assessment->manifest->version == 1)
		return pinned;
	if (was_withdrawn(assessment, key, time))
		return APPROVAL_DIFFERS;
	if (was_approved(assessment, key, time))
		return APPROVAL_MATCHES;
	if (was_approved(assessment, approval_kind_name(kind), time))
		return APPROVAL_DIFFERS;
	return pinned == APPROVAL_MATCHES ? APPROVAL_LATE : pinned;
}

bool is_accepted(const struct assessment *assessment, const char *id, enum fact fact)
{
	json_t *stated = json_object_get(assessment->host->part->manifest->accepted, id);
	bool any = false;

	for (size_t i = 0; stated && i < assessment->mapping->count; i++) {
		const struct control *control = &assessment->mapping->controls[i];
		bool lowers = (control->contradicted_by | control->weakened_by) & FACT_BIT(fact);
		bool named = json_object_get(stated, control->label);

		if (lowers && !named)
			return false;
		any |= named && (lowers || control->notes & FACT_BIT(fact));
	}
	return any;
}

const struct strings *acceptance_reasons(const struct assessment *assessment, unsigned host,
					 const char *id)
{
	AUTO_FREE char *key = acceptance_key(host, id);

	return map_find_text(&assessment->reasons, key);
}

int acceptances_check(const struct assessment *assessment, struct error *err)
{
	json_t *stated = assessment->host->part->manifest->accepted;

	if (stated ? json_equal(stated, assessment->accepted)
		   : !json_object_size(assessment->accepted))
		return 0;
	error_set(err, EBADMSG, "the manifest's acceptances are not those in the records");
	return -1;
}
