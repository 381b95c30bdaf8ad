/* A summary as text and as JSON. */
#include <inttypes.h>

#include "base/text.h"
#include "event/actions.h"
#include "policy/policy.h"
#include "reports/summary/summary.h"

#define PRINTED_LIMIT 20
#define QUIET_PRINTED_LIMIT 5

char *denial_describe_target(const struct denial *denial)
{
	AUTO_FREE char *target = text_escape(denial->target, strlen(denial->target));
	AUTO_FREE char *destination = text_escape(denial->destination, strlen(denial->destination));
	bool scheme = *denial->protocol && strcmp(denial->protocol, "tcp") != 0 &&
		      strcmp(denial->protocol, "unix") != 0;
	AUTO_FREE char *tool = denial->tool ? xasprintf(" (tool %s)", denial->tool) : NULL;

	return xasprintf("%s%s%s%s%s%s", scheme ? denial->protocol : "", scheme ? "://" : "",
			 target, *destination ? " -> " : "", destination, tool ?: "");
}

/* Says more of the built-in reasons that no rule lifts. */
static const char *explanation(const struct denial *denial)
{
	if (is(denial->rule, reason_name(RULE_AMBIGUOUS_PATH)))
		return " (servers disagree on where such a path leads)";
	if (is(denial->rule, reason_name(RULE_OFFLINE)) ||
	    is(denial->rule, reason_name(RULE_TRIPPED)))
		return " (a tripwire went off)";
	if (is(denial->rule, reason_name(RULE_FOREIGN_CREDENTIAL)))
		return " (this host gets only the policy's secret)";
	if (is(denial->rule, reason_name(RULE_LESS_BOUND)))
		return denial_action(denial) == ACTION_REQUEST
			       ? " (that policy does not name the request's secret)"
			       : " (it belongs to a process that the tool does not bind)";
	if (is(denial->rule, reason_name(RULE_BAD_REQUEST)) &&
	    denial_action(denial) == ACTION_CONNECT)
		return " (TLS with the gateway failed; the program may not trust the sandbox's "
		       "authority)";
	return "";
}

/* A denial names the first policy that lacks a rule, and any that come after may lack it too. */
char *denial_place(const struct denial *denial, bool has_remedy)
{
	if (denial->ruled_by)
		return xasprintf(" in the policy of the tool %s%s", denial->ruled_by,
				 has_remedy && denial->tool && !is(denial->tool, denial->ruled_by)
					 ? ", and of any other here that lacks it"
					 : "");
	if (!denial->tool || !has_remedy)
		return xstrdup("");
	return xasprintf(" in the sandbox's policy, and in %s that lacks it",
			 strchr(denial->tool, ',') ? "any of these tools'" : "the tool's if");
}

char *denial_describe_remedy(const struct denial *denial)
{
	AUTO_FREE char *rule = text_inert(denial->rule);
	AUTO_FREE char *remedy = denial_remedy(denial);
	AUTO_FREE char *place = denial_place(denial, remedy);

	return xasprintf("%s %s%s%s", remedy ? "allow with" : "denied by", remedy ? remedy : rule,
			 place,
			 remedy && type_named(denial->type) == TYPE_DNS && !denial->port
				 ? " (if it uses HTTPS; a lookup shows no port)"
				 : explanation(denial));
}

static void print_denial(const struct denial *denial, bool colour, FILE *out)
{
	AUTO_FREE char *target = denial_describe_target(denial),
		       *remedy = denial_describe_remedy(denial);

	fprintf(out, "  %s%-8s%s %s", colour ? "\033[1;31m" : "", denial->action,
		colour ? "\033[0m" : "", target);
	if (denial->count > 1)
		fprintf(out, " (%" PRIu64 " times)", denial->count);
	fprintf(out, "\n           %s%s%s\n", colour ? "\033[2m" : "", remedy,
		colour ? "\033[0m" : "");
}

void denial_print_live(const struct denial *denial, FILE *out)
{
	AUTO_FREE char *target = denial_describe_target(denial),
		       *remedy = denial_describe_remedy(denial);
	bool colour = text_colour(out);

	fprintf(out, "bailiff: %s%s %s%s %s; %s\n", colour ? "\033[1;31m" : "",
		denial->enforced ? "denied" : "would deny", denial->action, colour ? "\033[0m" : "",
		target, remedy);
}

static char *inert_value(const json_t *object, const char *key)
{
	return text_inert(json_string_value(json_object_get(object, key)) ?: "");
}

char *summary_describe_trip(const json_t *record)
{
	const json_t *trip = json_object_get(record, "trip");
	AUTO_FREE char *then = inert_value(trip, "then"), *action = inert_value(trip, "action");
	AUTO_FREE char *rule = inert_value(record, "rule"), *target = inert_value(record, "target");
	AUTO_FREE char *tool = inert_value(record, "ruled_by");
	bool enforced = json_is_true(json_object_get(trip, "enforced"));

	return xasprintf("%s %s at %s %s, by %s%s%s", enforced ? "was" : "would have been",
			 is(then, "kill")     ? "killed"
			 : is(then, "freeze") ? "frozen"
					      : "taken offline",
			 action, target, rule, *tool ? " of the tool " : "", tool);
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
	for (size_t i = 0; i < json_array_size(summary->trips); i++) {
		AUTO_FREE char *trip = summary_describe_trip(json_array_get(summary->trips, i));

		fprintf(out, "bailiff: %s %s\n", summary->name, trip);
	}
	if (summary->unattributed)
		fprintf(out,
			"bailiff: meanwhile something was denied that no one command can be named "
			"for: "
			"bailiff events --denied --sandbox %s\n",
			summary->name);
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

/*
 * Whether bailiff itself makes this denial quiet, rather than a rule in audit.quiet. A call that is
 * withheld does not count, since every Node program tries io_uring and does without.
 */
static bool is_quiet_by_nature(const struct denial *denial)
{
	return (type_named(denial->type) == TYPE_PROCESS &&
		denial_action(denial) != ACTION_WEAKENING) ||
	       is(denial->rule, reason_name(RULE_FOREIGN_PROCESS)) ||
	       is(denial->rule, reason_name(RULE_SHARED_PORT));
}

/* Mentions quiet denials with no remedy, since most failures have another cause. */
static void mention_quiet(const struct summary *summary, FILE *out)
{
	const struct denial *last = &summary->suspects.items[summary->suspects.count - 1];
	AUTO_FREE char *target = text_escape(last->target, strlen(last->target));

	fprintf(out,
		"bailiff: %s failed after quiet denials, which most programs survive, such as %s "
		"%s; see bailiff events --denied --sandbox %s\n",
		summary->name, last->action, target, summary->name);
}

void summary_print_quiet(const struct summary *summary, bool by_rule, FILE *out)
{
	bool by_mode = false;
	size_t shown = 0;

	/* Go backwards, since the latest denials are the likeliest cause. */
	for (size_t i = summary->suspects.count; i-- && shown < QUIET_PRINTED_LIMIT;) {
		const struct denial *denial = &summary->suspects.items[i];

		if (!by_rule && !is_quiet_by_nature(denial))
			continue;
		if (!shown++)
			fprintf(out,
				"bailiff: %s failed, and these quiet denials may be the cause:\n",
				summary->name);
		print_denial(denial, text_colour(out), out);
		by_mode |= denial_action(denial) == ACTION_CAPABILITY;
	}
	if (!shown && summary->suspects.count)
		mention_quiet(summary, out);
	if (by_mode)
		fputs("  In a sandbox, a file's mode binds root too. To work on another user's "
		      "files, pass --user.\n",
		      out);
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
		if (denial->tool)
			json_object_set_new(item, "tool", json_string(denial->tool));
		if (denial->ruled_by)
			json_object_set_new(item, "ruled_by", json_string(denial->ruled_by));
		if (remedy)
			json_object_set_new(item, "allow_with", json_string(remedy));
		json_array_append_new(list, item);
	}
	return list;
}
