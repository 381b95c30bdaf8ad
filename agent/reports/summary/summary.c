#include "reports/summary/summary.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>

#include "base/map.h"
#include "base/text.h"
#include "base/wait.h"
#include "event/fields.h"
#include "event/render.h"
#include "event/totals.h"
#include "log/query/dropped.h"
#include "policy/policy.h"
#include "reports/summary/ports.h"

#define SUSPECT_LIMIT 1000
/* To guess a lookup's port, search this many recent commands, for at most this many denials. */
#define RECENT_COMMANDS 64
#define PORT_SEARCH_LIMIT 1000
#define SPARE_OF_A_KIND 20
#define NOTICE_SECONDS 20
/* How many records a watch reads before it lets its caller do other work. */
#define WATCH_BATCH 1000

/* What is needed only while the log is read. */
struct reading {
	struct map index;
	char *commands[RECENT_COMMANDS];
	size_t started;
	size_t limit, spare; /* of the denials; `spare` is further room, shared out by kind */
	struct map spared;   /* from action and rule to how much of that they have had */
	ssize_t place;       /* of the last record among them, or -1 */
};

static void reading_clear(struct reading *reading)
{
	map_clear(&reading->index);
	map_clear(&reading->spared);
	for (size_t i = 0; i < RECENT_COMMANDS; i++)
		free(reading->commands[i]);
}

char *event_named_target(const Bailiff__Event *event)
{
	AUTO_FREE char *target = field_text(event->target);
	const char *port = strcmp(event->protocol, "icmp") ? strrchr(target, ':') : NULL;

	if (!event->name.len || event_type(event) == TYPE_HTTP)
		return TAKE(target);
	return xasprintf("%.*s%s", (int)event->name.len, event->name.data, port ? port : "");
}

/* Adds a denial to its group in `list`, and returns its place: -1 if it is new and finds no room.
 */
static ssize_t group(struct denials *list, struct map *index, size_t limit,
		     const Bailiff__Event *event)
{
	const char *protocol = event_type(event) == TYPE_DNS || event_type(event) == TYPE_HTTP
				       ? ""
				       : event->protocol;
	AUTO_FREE char *target = event_named_target(event);
	AUTO_FREE char *destination = field_text(event->destination);
	AUTO_FREE char *key = NULL;
	const size_t *known;

	/* Drop the remote peer's port, which differs each time. */
	if (event_is(event, ACTION_ACCEPT) && strrchr(target, ':'))
		*strrchr(target, ':') = '\0';
	key = xasprintf("%s %s %d %d %s %s %zu %zu %s%s%s", event->action, protocol, event->verdict,
			event->quiet, event->tool, event->ruled_by, strlen(target),
			strlen(destination), target, destination, event->rule);
	known = map_find_text(index, key);
	if (known && *known < list->count) {
		list->items[*known].count += event->count;
		return (ssize_t)*known;
	} else if (list->count >= limit) {
		return -1;
	} else {
		struct denial denial = {
			.type = xstrdup(event->type),
			.action = xstrdup(event->action),
			.protocol = xstrdup(protocol),
			.rule = xstrdup(event->rule),
			.tool = *event->tool ? text_inert(event->tool) : NULL,
			.ruled_by = *event->ruled_by ? text_inert(event->ruled_by) : NULL,
			.target = TAKE(target),
			.destination = TAKE(destination),
			.enforced = event->verdict == BAILIFF__VERDICT__DENIED,
			.count = event->count,
		};

		*(size_t *)map_add_text(index, key, sizeof(size_t)) = list->count;
		VEC_PUSH(list, denial);
	}
	return (ssize_t)list->count - 1;
}

static ssize_t group_in_spare(struct summary *summary, struct reading *reading,
			      const Bailiff__Event *event)
{
	AUTO_FREE char *kind = xasprintf("%s %s", event->action, event->rule);
	size_t *spared = map_add_text(&reading->spared, kind, sizeof(*spared));

	if (*spared == SPARE_OF_A_KIND)
		return -1;
	++*spared;
	return group(&summary->denials, &reading->index, SIZE_MAX, event);
}

static void add_denial(struct summary *summary, struct reading *reading,
		       const Bailiff__Event *event)
{
	size_t known = summary->denials.count;

	summary->denied += event->count;
	*(event->verdict == BAILIFF__VERDICT__DENIED ? &summary->enforced : &summary->audited) =
		true;
	reading->place = group(&summary->denials, &reading->index, reading->limit, event);
	if (reading->place < 0 && known < reading->limit + reading->spare)
		reading->place = group_in_spare(summary, reading, event);
	if (reading->place < 0)
		summary->ungrouped += event->count;
	if (known < summary->denials.count && known < PORT_SEARCH_LIMIT &&
	    event_type(event) == TYPE_DNS) {
		struct denial *lookup = &summary->denials.items[known];

		for (size_t i = 1; !lookup->port && i <= MIN(reading->started, RECENT_COMMANDS);
		     i++)
			lookup->port = port_in_command(
				reading->commands[(reading->started - i) % RECENT_COMMANDS],
				lookup->target);
	}
}

/* Most quiet denials are of things that the kernel or a runtime tries and can do without. */
static bool can_cause_failure(const Bailiff__Event *event)
{
	AUTO_FREE char *target = field_text(event->target);

	if (event_is(event, ACTION_CAPABILITY))
		return is(target, "dac_override") || is(target, "dac_read_search");
	if (event_is(event, ACTION_WEAKENING))
		return !is(target, weakening_name(WEAK_MODULES));
	return !event_is(event, ACTION_SOCKET) && !is(event->rule, reason_name(RULE_NO_LISTENER));
}

static void add_quiet(struct summary *summary, struct map *index, const Bailiff__Event *event)
{
	summary->quiet += event->count;
	if (event->verdict == BAILIFF__VERDICT__DENIED && can_cause_failure(event))
		group(&summary->suspects, index, SUSPECT_LIMIT, event);
}

static void add_command(struct reading *reading, const Bailiff__Exec *exec)
{
	char **line = &reading->commands[reading->started++ % RECENT_COMMANDS], *end;
	size_t size = 1;

	for (size_t i = 0; i < exec->n_args; i++)
		size += exec->args[i].len + 1;
	end = *line = xreallocarray(*line, size, 1);
	for (size_t i = 0; i < exec->n_args; i++) {
		if (exec->args[i].len)
			end = mempcpy(end, exec->args[i].data, exec->args[i].len);
		*end++ = ' ';
	}
	*end = '\0';
}

/* Records flags of enum touch for a path. Those in `first` are set only at its first event. */
static void add_touch(struct summary *summary, ProtobufCBinaryData field, unsigned first,
		      unsigned always)
{
	AUTO_FREE char *path = field_text(field);
	json_t *known = json_object_get(summary->touched, path);

	if (path[0] != '/')
		return;
	if (known)
		json_integer_set(known, json_integer_value(known) | always);
	else if (json_object_size(summary->touched) == SUMMARY_LIMIT)
		summary->changes_cut = true;
	else
		json_object_set_new_nocheck(summary->touched, path, json_integer(first | always));
}

static void add_changes(struct summary *summary, const Bailiff__Event *event)
{
	unsigned moved = event_is(event, ACTION_RENAME) ? TOUCH_MOVED : 0;

	if (event_type(event) != TYPE_FILE || strcmp(event->rule, "own-stream") == 0)
		return;
	if (event_is(event, ACTION_READ) || event_is(event, ACTION_LIST) ||
	    event_is(event, ACTION_WATCH))
		return;
	/* A link's source counts too: it can be written under its new name. */
	add_touch(summary, event->target,
		  event_is(event, ACTION_CREATE) ? TOUCH_MADE_FIRST : TOUCH_FOUND_FIRST,
		  event_is(event, ACTION_WRITE) ? TOUCH_OPENED : moved ?: TOUCH_OTHERWISE);
	add_touch(summary, event->destination, moved ? 0 : TOUCH_MADE_FIRST, moved);
}

/* If retention dropped records before we read them, take exact counts from the end record. */
static void take_totals(struct summary *summary, const Bailiff__Totals *totals)
{
	uint64_t denied = totals->denied + totals->would_deny - totals->quiet;

	summary->ungrouped += denied - summary->denied;
	summary->denied = denied;
	summary->quiet = totals->quiet;
	summary->lost = totals->lost;
	summary->enforced = totals->denied != 0;
	summary->audited = totals->would_deny != 0;
	summary->gap = totals->gaps != 0;
	summary->changes_cut = true;
}

static void add(struct summary *summary, struct reading *reading, const struct summary_scope *scope,
		const Bailiff__Event *event)
{
	bool refused = event->verdict == BAILIFF__VERDICT__DENIED ||
		       event->verdict == BAILIFF__VERDICT__WOULD_DENY;

	if (strcmp(event->sandbox_id, scope->sandbox_id) != 0)
		return;
	/* A loss has no verdict, and counts for every command that was running. */
	if (scope->command_id && event->verdict &&
	    (!event->actor || event->actor->command_id != scope->command_id)) {
		summary->unattributed |= refused && !event->quiet && !event->actor &&
					 !event_is(event, ACTION_ACCEPT);
		return;
	}
	if (!summary->name) {
		summary->name = xstrdup(event->sandbox);
		summary->policy_digest =
			text_hex(event->policy_digest.data, event->policy_digest.len);
	}
	if (refused && event->quiet)
		add_quiet(summary, &reading->index, event);
	else if (refused)
		add_denial(summary, reading, event);
	if (event->trip)
		json_array_append_new(summary->trips, event_json(event, NULL));
	summary->failed_trials += probe_failed(event->probe);
	summary->breached |= probe_breached(event->probe);
	if (event->exec)
		add_command(reading, event->exec);
	if (!scope->skips_changes && event->verdict != BAILIFF__VERDICT__DENIED)
		add_changes(summary, event);
	if (event_type(event) == TYPE_LOSS) {
		summary->lost += event->count;
		summary->gap |= !event->count;
	}
	if (event_is_coverage_gap(event) && !summary->unenforced)
		summary->unenforced = text_inert(event->detail);
	summary->records++;
	if (!scope->command_id && event->end && event->end->totals &&
	    event->sandbox_seq > summary->records)
		take_totals(summary, event->end->totals);
	if (event->end) {
		summary->cause = xstrdup(event->end->cause);
		summary->ended = true;
	}
}

/* Fills in a placeholder when retention has dropped even the end record. */
static void take_nothing(struct summary *summary, const char *sandbox_id)
{
	if (!summary->name) {
		summary->name = xstrdup(sandbox_id);
		summary->policy_digest = xstrdup("");
	}
	summary->cause = xstrdup("unknown");
	summary->gap = summary->ended = true;
}

static bool has_reached(const struct log_reader *reader, struct log_position until)
{
	return until.segment && !log_position_before(log_reader_position(reader), until);
}

int summary_read(const struct summary_scope *scope, struct summary *out, struct error *err)
{
	const char *state_dir = scope->state_dir, *sandbox_id = scope->sandbox_id;
	AUTO(log_reader_close_auto) struct log_reader *reader = NULL;
	AUTO(reading_clear) struct reading reading = { .limit = SUMMARY_LIMIT };
	struct wait wait = { .what = "the log to be read", .notice_seconds = NOTICE_SECONDS };
	const Bailiff__Event *event;
	bool overtaken = false;

	*out = (struct summary){ .touched = json_object(), .trips = json_array() };
	if (log_reader_open(state_dir, &scope->from, &reader, err) < 0)
		return -1;
	while (!out->ended && !has_reached(reader, scope->until)) {
		int got = log_read(reader, &event, err);

		if (got < 0 && err->code == EBADMSG &&
		    log_has_dropped(state_dir, log_reader_position(reader).segment))
			overtaken = true;
		else if (got < 0)
			return -1;
		else if (got == 0 && scope->until.segment)
			break;
		else if (got == 0 && !overtaken)
			return fail(err, "the log has no end record for the sandbox");
		else if (got == 0)
			take_nothing(out, sandbox_id);
		else
			add(out, &reading, scope, event);
		if (wait_check(&wait, err) < 0)
			return -1;
	}
	if (overtaken)
		out->dropped = log_explain_dropped(state_dir, sandbox_id);
	/* No record has a command's totals, to make up for those that were dropped. */
	out->gap |= overtaken && scope->command_id;
	return 0;
}

struct summary_builder {
	struct summary *summary;
	struct summary_scope scope;
	struct reading reading;
};

struct summary_builder *summary_builder_new(struct summary *out, const char *sandbox_id,
					    size_t limit)
{
	struct summary_builder *builder = xcalloc(1, sizeof(*builder));

	*out = (struct summary){ .trips = json_array() };
	builder->summary = out;
	builder->scope = (struct summary_scope){ .sandbox_id = sandbox_id, .skips_changes = true };
	builder->reading.limit = limit;
	builder->reading.spare = MIN(limit / 2, 1000);
	return builder;
}

ssize_t summary_builder_add(struct summary_builder *builder, const Bailiff__Event *event)
{
	builder->reading.place = -1;
	add(builder->summary, &builder->reading, &builder->scope, event);
	return builder->reading.place;
}

void summary_builder_free(struct summary_builder *builder)
{
	reading_clear(&builder->reading);
	free(builder);
}

struct summary_watch {
	const struct summary_scope *scope;
	struct log_reader *reader;
	struct reading reading;
	struct summary summary;
	size_t shown;
};

struct summary_watch *summary_watch_new(const struct summary_scope *scope)
{
	struct summary_watch *watch = xcalloc(1, sizeof(*watch));

	watch->scope = scope;
	watch->reading.limit = SUMMARY_LIMIT;
	watch->summary.touched = json_object();
	watch->summary.trips = json_array();
	return watch;
}

/* Trouble with the log is left for summary_read() to report. */
bool summary_watch_step(struct summary_watch *watch, FILE *out)
{
	const struct summary_scope *scope = watch->scope;
	const struct denials *denials = &watch->summary.denials;
	const Bailiff__Event *event;
	struct error ignored;
	int count = 0;

	if (!watch->reader &&
	    log_reader_open(scope->state_dir, &scope->from, &watch->reader, &ignored) < 0)
		return false;
	for (; count < WATCH_BATCH && log_read(watch->reader, &event, &ignored) > 0; count++)
		add(&watch->summary, &watch->reading, scope, event);
	while (watch->shown < denials->count &&
	       poll(&(struct pollfd){ fileno(out), POLLOUT, 0 }, 1, 0) == 1)
		denial_print_live(&denials->items[watch->shown++], out);
	return count == WATCH_BATCH;
}

void summary_watch_free(struct summary_watch *watch)
{
	log_reader_close_auto(&watch->reader);
	reading_clear(&watch->reading);
	summary_clear(&watch->summary);
	free(watch);
}

static void denials_clear(struct denials *list)
{
	VEC_EACH (denial, list) {
		free(denial->type);
		free(denial->action);
		free(denial->protocol);
		free(denial->rule);
		free(denial->tool);
		free(denial->ruled_by);
		free(denial->target);
		free(denial->destination);
	}
	free(list->items);
}

void summary_clear(struct summary *summary)
{
	denials_clear(&summary->denials);
	denials_clear(&summary->suspects);
	free(summary->name);
	free(summary->policy_digest);
	free(summary->cause);
	free(summary->unenforced);
	free(summary->dropped);
	json_decref(summary->touched);
	json_decref(summary->trips);
}
