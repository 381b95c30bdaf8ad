/* bailiff events: prints the log. */
#include <errno.h>
#include <string.h>

#include "audit/lookup.h"
#include "audit/reader.h"
#include "audit/render.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/cli.h"

struct query {
	struct strings names, ids;
	struct log_position from; /* all zeroes for the oldest record */
	uint64_t since;
	bool denied, json;
};

static void query_clear(struct query *query)
{
	strings_clear(&query->names);
	strings_clear(&query->ids);
}

/* Returns false if the command is over, with `status`. */
static bool parse_options(const struct command *self, int argc, char **argv, struct query *query,
			  int *status)
{
	static const struct option options[] = {
		{ "sandbox", required_argument, NULL, 's' },
		{ "denied", no_argument, NULL, 'd' },
		{ "since", required_argument, NULL, 't' },
		{ "format", required_argument, NULL, 'f' },
		{ "json", no_argument, NULL, 'j' },
		CLI_COMMON_OPTIONS,
	};
	struct error err;

	for (;;) {
		switch (cli_option(self, argc, argv, "", options, status)) {
		case 's':
			strings_add(&query->names, optarg);
			break;
		case 'd':
			query->denied = true;
			break;
		case 't':
			if (time_parse(optarg, time_now_ns(), &query->since, &err) == 0)
				break;
			*status = cli_usage_error(self, "--since: %s", err.text);
			return false;
		case 'f':
			query->json = strcmp(optarg, "json") == 0;
			if (query->json || strcmp(optarg, "text") == 0)
				break;
			*status = cli_usage_error(self, "unknown format \"%s\"; use text or json",
						  optarg);
			return false;
		case 'j':
			query->json = true;
			break;
		case CLI_END:
			if (optind == argc)
				return true;
			*status = cli_usage_error(
				self, "unexpected \"%s\"; a sandbox is chosen with --sandbox",
				argv[optind]);
			return false;
		default:
			return false;
		}
	}
}

static int unreadable(const struct command *self, const struct error *err)
{
	if (err->code != EACCES && err->code != EPERM)
		return cli_failure(self, err);
	warn("%s; the log is private to root, so try sudo", err->text);
	return STATUS_TROUBLE;
}

static bool comes_before(struct log_position left, struct log_position right)
{
	return left.segment != right.segment ? left.segment < right.segment
					     : left.offset < right.offset;
}

static int find_sandboxes(const struct command *self, struct query *query)
{
	VEC_EACH (name, &query->names) {
		struct found_sandbox found;
		struct error err;
		int result = log_find_sandbox(cli_state_dir(), *name, &found, &err);

		if (result < 0 && err.code != ENOENT)
			return unreadable(self, &err);
		if (result <= 0) {
			warn("no sandbox has the name or id \"%s\" in the log in %s", *name,
			     cli_state_dir());
			return STATUS_NO;
		}
		if (!query->ids.count || comes_before(found.first, query->from))
			query->from = found.first;
		VEC_PUSH(&query->ids, found.id);
	}
	return STATUS_YES;
}

static bool is_wanted(const struct query *query, const Bailiff__Event *event)
{
	if (event->time < query->since ||
	    (query->denied && event->verdict != BAILIFF__VERDICT__DENIED &&
	     event->verdict != BAILIFF__VERDICT__WOULD_DENY))
		return false;
	for (size_t i = 0; i < query->ids.count; i++)
		if (strcmp(query->ids.items[i], event->sandbox_id) == 0)
			return true;
	return query->ids.count == 0;
}

static void print_json(const Bailiff__Event *event, const char *log_id)
{
	AUTO(json_decref_auto) json_t *object = event_json(event, log_id);

	json_print(object, stdout);
}

static int print_events(const struct command *self, const struct query *query,
			struct log_reader *reader)
{
	bool colour = text_colour(stdout);
	const Bailiff__Event *event;
	int status = STATUS_YES, result;
	struct error err;

	while (!ferror(stdout) && (result = log_read(reader, &event, &err)) != 0) {
		if (result < 0) {
			fflush(stdout);
			status = unreadable(self, &err);
			/* Damage to one segment must not hide the later ones. */
			if (err.code != EBADMSG)
				break;
		} else if (is_wanted(query, event)) {
			if (query->json)
				print_json(event, log_reader_id(reader));
			else
				event_print_text(event, stdout, colour);
		}
	}
	return status;
}

static int events_main(const struct command *self, int argc, char **argv)
{
	AUTO(query_clear) struct query query = { 0 };
	AUTO(log_reader_close_auto) struct log_reader *reader = NULL;
	struct error err;
	int status;

	if (!parse_options(self, argc, argv, &query, &status))
		return status;
	status = find_sandboxes(self, &query);
	if (status != STATUS_YES)
		return status;
	if (log_reader_open(cli_state_dir(), &query.from, &reader, &err) == 0)
		return print_events(self, &query, reader);
	if (err.code != ENOENT)
		return unreadable(self, &err);
	warn("no events yet: there is no log in %s", cli_state_dir());
	return STATUS_YES;
}

const struct command events_command = {
	.name = "events",
	.summary = "Print the recorded events, oldest first",
	.usage = "[--sandbox NAME|ID]... [--denied] [--since TIME] [--format text|json]",
	.help = "  --sandbox NAME|ID  only this sandbox's; a name means the newest that had it\n"
		"  --denied           only what was denied, or would have been in audit mode\n"
		"  --since TIME       from 2026-01-31T09:00:00Z, 2026-01-31, or 10m, 2h, 1d ago\n"
		"  --format FORMAT    text (the default), or json: one object a line\n"
		"  --json             the same as --format json\n",
	.main = events_main,
};
