/* bailiff events: prints the log. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/progress.h"
#include "base/text.h"
#include "cli/unreadable.h"
#include "control/member.h"
#include "event/actions.h"
#include "event/render.h"
#include "event/totals.h"
#include "log/query/dropped.h"
#include "log/query/filter.h"
#include "log/query/lookup.h"
#include "log/store/index.h"
#include "workers/export/ocsf.h"

/* How long after its time a record may still reach the log. */
#define STRAGGLER_NS (2 * NS_PER_SECOND)

enum format {
	FORMAT_TEXT,
	FORMAT_JSON,
	FORMAT_OCSF,
};

/* One --sandbox option. */
struct choice {
	const char *name;
	struct found_sandbox found; /* its id is NULL until such a sandbox starts */
	bool ended;
};

struct query {
	struct filter filter;
	VEC(struct choice) choices;
	struct strings full_names; /* for a member, what the choices' names point to */
	struct log_position from;  /* all zeroes for the oldest record */
	uint64_t segments;         /* the newest segment's number, or 0 to show no progress */
	enum format format;
	bool follow, colour;
};

static void query_clear(struct query *query)
{
	filter_clear(&query->filter);
	VEC_EACH (choice, &query->choices)
		free(choice->found.id);
	free(query->choices.items);
	strings_clear(&query->full_names);
}

static int choose_format(struct query *query, const char *name, struct error *err)
{
	static const char *const names[] = { "text", "json", "ocsf" };

	for (query->format = 0; query->format < COUNT(names); query->format++)
		if (strcmp(name, names[query->format]) == 0)
			return 0;
	return fail(err, "unknown format \"%s\"; use ocsf, text or json", name);
}

static int take_option(struct query *query, const struct option *option, struct error *err)
{
	switch (option->val) {
	case 's':
		VEC_PUSH(&query->choices, (struct choice){ .name = optarg });
		return 0;
	case 'd':
		return filter_add(&query->filter, "verdict", "denied,would-deny", err);
	case 'f':
		query->follow = true;
		return 0;
	case 'F':
		return choose_format(query, optarg, err);
	case 'j':
		return choose_format(query, "json", err);
	default:
		return filter_add(&query->filter, option->name, optarg, err);
	}
}

/* Returns false if the command is over, with `status`. */
static bool parse_options(const struct command *self, int argc, char **argv, struct query *query,
			  int *status)
{
	static const struct option options[] = {
		{ "follow", no_argument, NULL, 'f' },
		{ "sandbox", required_argument, NULL, 's' },
		{ "label", required_argument, NULL, 'l' },
		{ "tool", required_argument, NULL, 'T' },
		{ "type", required_argument, NULL, 't' },
		{ "verdict", required_argument, NULL, 'v' },
		{ "denied", no_argument, NULL, 'd' },
		{ "since", required_argument, NULL, 'S' },
		{ "until", required_argument, NULL, 'U' },
		{ "format", required_argument, NULL, 'F' },
		{ "json", no_argument, NULL, 'j' },
		CLI_COMMON_OPTIONS,
	};
	struct error err;
	int letter;

	while ((letter = cli_option(self, argc, argv, "f", options, status)) != CLI_END) {
		const struct option *option = options;

		if (letter == CLI_STOP)
			return false;
		while (option->val != letter)
			option++;
		if (take_option(query, option, &err) < 0) {
			*status = cli_usage_error(self, "--%s: %s", option->name, err.text);
			return false;
		}
	}
	if (optind < argc)
		*status = cli_usage_error(self,
					  "unexpected \"%s\"; a sandbox is chosen with --sandbox",
					  argv[optind]);
	return optind == argc;
}

static int find_start(const struct command *self, struct query *query)
{
	/* Get this first, so that a sandbox that starts during the search lies after it. */
	struct log_position newest = log_find_recent(cli_state_dir(), 0), timely;

	/* Show no progress meter if the records themselves appear on the terminal. */
	query->segments = isatty(STDOUT_FILENO) || query->follow ? 0 : newest.segment;
	VEC_EACH (choice, &query->choices) {
		struct error err;
		int result = log_find_sandbox(cli_state_dir(), choice->name, &choice->found, &err);

		if (result < 0 && err.code != ENOENT)
			return cli_unreadable_log(self, &err);
		if (result == 0 ? !query->follow : !choice->found.first.segment)
			log_warn_dropped(cli_state_dir(), choice->name);
		if (result <= 0) {
			warn("no sandbox has the name or id \"%s\" in the log in %s%s",
			     choice->name, cli_state_dir(),
			     query->follow ? "; waiting for one" : "");
			if (!query->follow)
				return STATUS_NO;
			choice->found.first = newest;
		}
		if (choice == query->choices.items ||
		    log_position_before(choice->found.first, query->from))
			query->from = choice->found.first;
	}
	if (query->filter.since) {
		timely = log_find_time(cli_state_dir(), query->filter.since);
		if (log_position_before(query->from, timely))
			query->from = timely;
	}
	return STATUS_YES;
}

/* An `apply` may come long after its sandbox's end, so the search goes on only if asked to. */
static bool wants_applies(const struct query *query)
{
	return query->filter.types & 1u << TYPE_AGENT;
}

/*
 * Whether --sandbox selects the event. With --follow, a name moves on to each new sandbox so named.
 */
static bool is_chosen(struct query *query, const Bailiff__Event *event, struct log_position end)
{
	bool chosen = !query->choices.count;

	VEC_EACH (choice, &query->choices) {
		if (query->follow && event_starts_sandbox(event) &&
		    log_position_before(choice->found.first, end) &&
		    strcmp(choice->name, event->sandbox) == 0) {
			free(choice->found.id);
			choice->found.id = xstrdup(event->sandbox_id);
		}
		if (choice->found.id && strcmp(choice->found.id, event->sandbox_id) == 0) {
			choice->ended = event->end;
			chosen = true;
		}
		chosen |= wants_applies(query) && event->applied &&
			  is(choice->found.id, event->applied->sandbox_id);
	}
	return chosen;
}

static bool all_have_ended(const struct query *query)
{
	VEC_EACH (choice, &query->choices)
		if (!choice->ended)
			return false;
	return query->choices.count && !query->follow && !wants_applies(query);
}

static void print_item(const struct query *query, const struct log_item *item)
{
	const Bailiff__Event *event = item->event;
	AUTO(json_decref_auto) json_t *record = NULL;
	AUTO(json_decref_auto) json_t *ocsf = NULL;

	/*
	 * Warn of gaps that the filter hides, or no output could be read as "nothing was denied".
	 */
	if (event_is_coverage_gap(event) &&
	    (query->format == FORMAT_OCSF || query->filter.verdicts || query->filter.tools.count) &&
	    filter_covers(&query->filter, item))
		warn("record %" PRIu64 " says that for a time a policy may not have been enforced; "
		     "see --type loss,agent --format text",
		     event->seq);
	else if (query->format == FORMAT_OCSF && event_type(event) == TYPE_LOSS &&
		 filter_covers(&query->filter, item))
		warn("record %" PRIu64 " tells of a loss, which OCSF has no class for; see "
		     "--type loss --format text",
		     event->seq);
	if (!filter_matches(&query->filter, item) ||
	    (query->format == FORMAT_OCSF && !ocsf_has_class(event) && !event->trip))
		return;
	if (query->format == FORMAT_TEXT) {
		event_print_text(event, stdout, query->colour);
		return;
	}
	if (query->format == FORMAT_JSON) {
		event_print_json(event, item->log_id,
				 item->sandbox ? item->sandbox->labelled : NULL, stdout);
		return;
	}
	record = event_json(event, item->log_id);
	ocsf = ocsf_json(record, event->time, item);
	json_print(ocsf ? ocsf : record, stdout);
}

/* Prints the records that are available now. Returns false if reading cannot continue. */
static bool print_events(const struct command *self, struct query *query, struct follower *follower,
			 int *status)
{
	AUTO(progress_end)
	struct progress progress = { "reading", .due_ms = monotonic_ms() + 1000 };
	struct log_item item;
	struct error err;
	int result;

	while (!ferror(stdout) && !all_have_ended(query) &&
	       (result = follower_next(follower, &item, &err)) != 0) {
		if (result < 0) {
			fflush(stdout);
			progress_end(&progress);
			*status = cli_unreadable_log(self, &err);
			/* Damage to one segment must not hide the later ones. */
			if (err.code != EBADMSG)
				return false;
		} else if (item.event) {
			struct log_position end = log_reader_position(follower->reader);

			if (is_chosen(query, item.event, end))
				print_item(query, &item);
			if (query->segments)
				progress_update(&progress, end.segment, query->segments);
		}
	}
	return fflush(stdout) == 0 && !ferror(stdout);
}

static int read_as_member(struct query *query, struct error *err)
{
	int result = cli_read_as_member(err);

	if (result <= 0)
		return result;
	VEC_EACH (choice, &query->choices) {
		VEC_PUSH(&query->full_names, sandbox_name_of_member(choice->name, getuid()));
		choice->name = query->full_names.items[query->full_names.count - 1];
	}
	return 0;
}

static int events_main(const struct command *self, int argc, char **argv)
{
	AUTO(query_clear) struct query query = { .colour = text_colour(stdout) };
	AUTO(follower_free_auto) struct follower *follower = NULL;
	/* With no events requested, poll() wakes only when the reader of our output has gone. */
	struct pollfd output = { .fd = STDOUT_FILENO };
	struct error err;
	int status;

	if (!parse_options(self, argc, argv, &query, &status))
		return status;
	if (read_as_member(&query, &err) < 0)
		return cli_failure(self, &err);
	status = find_start(self, &query);
	if (status != STATUS_YES)
		return status;
	follower = follower_new(cli_state_dir(), query.from);
	for (bool first = true; !output.revents; first = false) {
		bool last = !query.follow || (query.filter.until &&
					      time_now_ns() - STRAGGLER_NS > query.filter.until);

		if (!print_events(self, &query, follower, &status))
			break;
		if (first && !follower->reader)
			warn("no events yet: there is no log in %s", cli_state_dir());
		if (last)
			break;
		follower_wait(follower, &output);
	}
	return status;
}

const struct command events_command = {
	.name = "events",
	.summary = "Print the recorded events, oldest first",
	.usage = "[--follow] [--sandbox NAME|ID]... [FILTER]... [--format text|json|ocsf]",
	.help = "  -f, --follow        go on to print events as they are recorded\n"
		"  --sandbox NAME|ID   only this sandbox's; a name means the newest that had it\n"
		"  --label NAME=VALUE  only those of sandboxes with this label\n"
		"  --tool NAME,...     only those of processes that one of these tools binds\n"
		"  --type TYPE,...     file, exec, net, dns, http, process, sandbox, agent, loss, "
		"probe\n"
		"  --verdict WORD,...  allowed, denied, would-deny\n"
		"  --denied            the same as --verdict denied,would-deny\n"
		"  --since TIME        from 2026-01-31T09:00:00Z, 2026-01-31, or 10m, 2h, 1d ago\n"
		"  --until TIME        before this time\n"
		"  --format FORMAT     text (the default), or json or ocsf: one object a line\n"
		"  --json              the same as --format json\n",
	.main = events_main,
};
