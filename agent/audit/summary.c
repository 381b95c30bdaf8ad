#include "audit/summary.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "audit/dropped.h"
#include "audit/fields.h"
#include "audit/totals.h"
#include "base/text.h"

#define PRINTED_LIMIT 20

/* People know a place by the name that they asked for. */
static char *target_of(const Bailiff__Event *event)
{
	AUTO_FREE char *target = field_text(event->target);
	const char *port = strcmp(event->protocol, "icmp") ? strrchr(target, ':') : NULL;

	if (!event->name.len)
		return TAKE(target);
	return xasprintf("%.*s%s", (int)event->name.len, event->name.data, port ? port : "");
}

static void add_denial(struct summary *summary, json_t *index, const Bailiff__Event *event)
{
	const char *protocol = strcmp(event->type, "dns") ? event->protocol : "";
	AUTO_FREE char *target = target_of(event);
	AUTO_FREE char *destination = field_text(event->destination);
	AUTO_FREE char *key = NULL;
	json_t *known;

	/* A caller's own port differs each time, and says nothing. */
	if (strcmp(event->action, "accept") == 0 && strrchr(target, ':'))
		*strrchr(target, ':') = '\0';
	key = xasprintf("%s %s %d %zu %zu %s%s%s", event->action, protocol, event->verdict,
			strlen(target), strlen(destination), target, destination, event->rule);
	known = json_object_get(index, key);
	summary->denied += event->count;
	*(event->verdict == BAILIFF__VERDICT__DENIED ? &summary->enforced : &summary->audited) =
		true;
	if (known && (size_t)json_integer_value(known) < summary->denials.count) {
		summary->denials.items[json_integer_value(known)].count += event->count;
	} else if (summary->denials.count == SUMMARY_LIMIT) {
		summary->ungrouped += event->count;
	} else {
		struct denial denial = {
			.type = xstrdup(event->type),
			.action = xstrdup(event->action),
			.protocol = xstrdup(protocol),
			.rule = xstrdup(event->rule),
			.target = TAKE(target),
			.destination = TAKE(destination),
			.enforced = event->verdict == BAILIFF__VERDICT__DENIED,
			.count = event->count,
		};

		json_object_set_new_nocheck(index, key, json_integer(summary->denials.count));
		VEC_PUSH(&summary->denials, denial);
	}
}

static void add_change(struct summary *summary, ProtobufCBinaryData field, bool moved)
{
	AUTO_FREE char *path = field_text(field);
	json_t *known = json_object_get(summary->changed, path);

	if (path[0] != '/')
		return;
	if (!known && json_object_size(summary->changed) == SUMMARY_LIMIT)
		summary->changes_cut = true;
	else if (!json_is_true(known))
		json_object_set_new_nocheck(summary->changed, path, json_boolean(moved));
}

static void add_changes(struct summary *summary, const Bailiff__Event *event)
{
	static const char *const harmless[] = { "read", "list", "watch" };

	if (strcmp(event->type, "file") != 0 || strcmp(event->rule, "own-stream") == 0)
		return;
	for (size_t i = 0; i < COUNT(harmless); i++)
		if (strcmp(event->action, harmless[i]) == 0)
			return;
	/* A link's source counts too: it can be written under its new name. */
	add_change(summary, event->target, false);
	add_change(summary, event->destination, true);
}

/* Where retention has been quicker than we were, the counts are still exact. */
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

static void add(struct summary *summary, json_t *index, const Bailiff__Event *event)
{
	bool refused = event->verdict == BAILIFF__VERDICT__DENIED ||
		       event->verdict == BAILIFF__VERDICT__WOULD_DENY;

	if (!summary->name) {
		summary->name = xstrdup(event->sandbox);
		summary->policy_digest =
			text_hex(event->policy_digest.data, event->policy_digest.len);
	}
	if (refused && event->quiet)
		summary->quiet += event->count;
	else if (refused)
		add_denial(summary, index, event);
	if (event->verdict != BAILIFF__VERDICT__DENIED)
		add_changes(summary, event);
	if (strcmp(event->type, "loss") == 0) {
		summary->lost += event->count;
		summary->gap |= !event->count;
	}
	if (event_is_coverage_gap(event) && !summary->unenforced)
		summary->unenforced = text_inert(event->detail);
	summary->records++;
	if (event->end && event->end->totals && event->sandbox_seq > summary->records)
		take_totals(summary, event->end->totals);
	if (event->end) {
		summary->cause = xstrdup(event->end->cause);
		summary->ended = true;
	}
}

/* Retention has taken the end record too. */
static void take_nothing(struct summary *summary, const char *sandbox_id)
{
	if (!summary->name) {
		summary->name = xstrdup(sandbox_id);
		summary->policy_digest = xstrdup("");
	}
	summary->cause = xstrdup("unknown");
	summary->gap = summary->ended = true;
}

int summary_read(const char *state_dir, const struct log_position *from, const char *sandbox_id,
		 struct summary *out, struct error *err)
{
	AUTO(log_reader_close_auto) struct log_reader *reader = NULL;
	AUTO(json_decref_auto) json_t *index = json_object();
	const Bailiff__Event *event;
	bool overtaken = false;

	*out = (struct summary){ .changed = json_object() };
	if (log_reader_open(state_dir, from, &reader, err) < 0)
		return -1;
	while (!out->ended) {
		int got = log_read(reader, &event, err);

		if (got < 0 && err->code == EBADMSG &&
		    log_has_dropped(state_dir, log_reader_position(reader).segment))
			overtaken = true;
		else if (got < 0)
			return -1;
		else if (got == 0 && !overtaken)
			return fail(err, "the log has no end record for the sandbox");
		else if (got == 0)
			take_nothing(out, sandbox_id);
		else if (strcmp(event->sandbox_id, sandbox_id) == 0)
			add(out, index, event);
	}
	if (overtaken)
		out->dropped = log_explain_dropped(state_dir, sandbox_id);
	return 0;
}

void summary_clear(struct summary *summary)
{
	VEC_EACH (denial, &summary->denials) {
		free(denial->type);
		free(denial->action);
		free(denial->protocol);
		free(denial->rule);
		free(denial->target);
		free(denial->destination);
	}
	free(summary->denials.items);
	free(summary->name);
	free(summary->policy_digest);
	free(summary->cause);
	free(summary->unenforced);
	free(summary->dropped);
	json_decref(summary->changed);
}

static void print_denial(const struct denial *denial, bool colour, FILE *out)
{
	AUTO_FREE char *target = text_escape(denial->target, strlen(denial->target));
	AUTO_FREE char *destination = text_escape(denial->destination, strlen(denial->destination));
	AUTO_FREE char *rule = text_inert(denial->rule);
	AUTO_FREE char *remedy = denial_remedy(denial);
	bool scheme = *denial->protocol && strcmp(denial->protocol, "tcp") != 0 &&
		      strcmp(denial->protocol, "unix") != 0;

	fprintf(out, "  %s%-8s%s %s%s%s%s%s", colour ? "\033[1;31m" : "", denial->action,
		colour ? "\033[0m" : "", scheme ? denial->protocol : "", scheme ? "://" : "",
		target, *destination ? " -> " : "", destination);
	if (denial->count > 1)
		fprintf(out, " (%" PRIu64 " times)", denial->count);
	fprintf(out, "\n           %s%s %s%s\n", colour ? "\033[2m" : "",
		remedy ? "allow with" : "denied by", remedy ? remedy : rule,
		colour ? "\033[0m" : "");
}

void summary_print(const struct summary *summary, FILE *out)
{
	uint64_t unlisted = summary->denied;

	if (summary->denied)
		fprintf(out, "bailiff: %s %" PRIu64 " operation%s in %s:\n",
			!summary->enforced ? "would have denied"
			: summary->audited ? "denied or would have denied"
					   : "denied",
			summary->denied, plural(summary->denied), summary->name);
	for (size_t i = 0; i < summary->denials.count && i < PRINTED_LIMIT; i++) {
		print_denial(&summary->denials.items[i], text_colour(out), out);
		unlisted -= summary->denials.items[i].count;
	}
	if (unlisted)
		fprintf(out, "  and %" PRIu64 " more: bailiff events --denied --sandbox %s\n",
			unlisted, summary->name);
	if (summary->lost)
		fprintf(out,
			"bailiff: %" PRIu64 " events of %s were lost, and may have been denials\n",
			summary->lost, summary->name);
	if (summary->dropped)
		fprintf(out, "bailiff: %s\n", summary->dropped);
	if (summary->unenforced)
		fprintf(out,
			"bailiff: for a time, the policy of %s may not have been enforced: %s\n",
			summary->name, summary->unenforced);
	else if (summary->gap)
		fprintf(out, "bailiff: the record of %s has a gap of unknown size\n",
			summary->name);
}

json_t *summary_denials_json(const struct summary *summary)
{
	json_t *list = json_array();

	VEC_EACH (denial, &summary->denials) {
		AUTO_FREE char *remedy = denial_remedy(denial);
		json_t *item =
			json_pack("{ss ss ss sI}", "type", denial->type, "action", denial->action,
				  "verdict", denial->enforced ? "denied" : "would-deny", "count",
				  (json_int_t)denial->count);

		json_set_bytes(item, "target", denial->target, strlen(denial->target));
		if (*denial->destination)
			json_set_bytes(item, "destination", denial->destination,
				       strlen(denial->destination));
		if (*denial->protocol)
			json_object_set_new(item, "protocol", json_string(denial->protocol));
		json_set_bytes(item, "rule", denial->rule, strlen(denial->rule));
		if (remedy)
			json_object_set_new(item, "allow_with", json_string(remedy));
		json_array_append_new(list, item);
	}
	return list;
}
