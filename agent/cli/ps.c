#include "cli/ps.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/console.h"
#include "cli/ps_layers.h"
#include "control/client.h"
#include "event/render.h"
#include "event/totals.h"

const struct option ps_options[] = {
	{ "all", no_argument, NULL, 'a' },          { "layers", no_argument, NULL, 'L' },
	{ "json", no_argument, NULL, 'j' },         { "label", required_argument, NULL, 'l' },
	{ "since", required_argument, NULL, 'S' },  { "until", required_argument, NULL, 'U' },
	{ "policy", required_argument, NULL, 'p' }, { "outcome", required_argument, NULL, 'o' },
	{ "denied", no_argument, NULL, 'd' },       { "target", required_argument, NULL, 't' },
	{ "incomplete", no_argument, NULL, 'i' },   { "search", required_argument, NULL, 'q' },
	{ "limit", required_argument, NULL, 'n' },  CLI_COMMON_OPTIONS,
};

static int print_json(const Bailiff__Response *list, bool layers, struct error *err)
{
	AUTO(json_decref_auto) json_t *rows = json_array();

	for (size_t i = 0; list && i < list->n_sandboxes; i++) {
		static const char *const of_records[] = { "seq", "sandbox_seq", "type", "action",
							  "policy" };
		const Bailiff__Totals *totals = list->sandboxes[i]->totals;
		json_t *row = event_json(list->sandboxes[i]->start, NULL);

		for (size_t key = 0; key < COUNT(of_records); key++)
			json_object_del(row, of_records[key]);
		json_object_set_new(row, "totals", totals ? totals_json(totals) : json_null());
		json_array_append_new(rows, row);
	}
	if (layers && ps_layers_add(rows, err) < 0)
		return -1;
	json_print(rows, stdout);
	return 0;
}

static void print_row(const Bailiff__LiveSandbox *sandbox, int name_width)
{
	const Bailiff__SandboxStart *start = sandbox->start->start;
	const Bailiff__Totals *totals = sandbox->totals;
	uint64_t now = time_now_ns(), age = now > sandbox->start->time
						    ? (now - sandbox->start->time) / NS_PER_SECOND
						    : 0;
	AUTO_FREE char *policy = text_inert(start->policy_name);
	AUTO_FREE char *denied =
		totals ? xasprintf("%" PRIu64, totals->denied + totals->would_deny - totals->quiet)
		       : xstrdup("?");
	int printed = 0;

	printf("%-*s  %-12s  %-7s  %7u  %3" PRIu64 ":%02u:%02u  %6s ", name_width,
	       sandbox->start->sandbox, policy, totals_state(totals, start->mode), start->pid,
	       age / 3600, (unsigned)(age / 60 % 60), (unsigned)(age % 60), denied);
	for (size_t i = 0; i < start->n_command; i++) {
		size_t size = start->command[i].len < PS_COMMAND_WIDTH ? start->command[i].len
								       : PS_COMMAND_WIDTH;
		AUTO_FREE char *word = text_escape(start->command[i].data, size);

		printed += printf(" %s", word);
		if (printed > PS_COMMAND_WIDTH) {
			fputs("...", stdout);
			break;
		}
	}
	putchar('\n');
}

static void print_table(const Bailiff__Response *list)
{
	size_t count = list ? list->n_sandboxes : 0, width = strlen("NAME");

	for (size_t i = 0; i < count; i++)
		if (strlen(list->sandboxes[i]->start->sandbox) > width)
			width = strlen(list->sandboxes[i]->start->sandbox);
	printf("%-*s  %-12s  %-7s  %7s  %9s  %6s  %s\n", (int)width, "NAME", "POLICY", "MODE",
	       "PID", "AGE", "DENIED", "COMMAND");
	for (size_t i = 0; i < count; i++)
		print_row(list->sandboxes[i], width);
}

static int ps_main(const struct command *self, int argc, char **argv)
{
	AUTO(response_free_auto) Bailiff__Response *list = NULL;
	AUTO_CLOSE int agent = -1;
	struct error err;
	bool layers = false, json = false;
	int option, status;

	while ((option = cli_option(self, argc, argv, "", ps_options, &status)) != CLI_END) {
		if (option == CLI_STOP)
			return status;
		if (option != 'L' && option != 'j')
			return cli_run_in_console(self, argc, argv);
		layers |= option == 'L';
		json |= option == 'j';
	}
	if (optind < argc)
		return cli_usage_error(self, "unexpected \"%s\"", argv[optind]);
	agent = client_connect_if_needed(cli_state_dir(), &err);
	if (agent < 0 ? err.code != ENOENT
		      : client_ask(agent, BAILIFF__REQUEST__KIND_LIST, &list, &err) < 0)
		return cli_failure(self, &err);
	if (!json)
		print_table(list);
	if (json ? print_json(list, layers, &err) < 0 : layers && ps_layers_print(&err) < 0)
		return cli_failure(self, &err);
	return STATUS_YES;
}

const struct command ps_command = {
	.name = "ps",
	.summary = "List the live sandboxes, or find earlier ones",
	.usage = "[--all [FILTER]... | --layers] [--json]",
	.help = "  --all               list every run in the log, oldest first\n"
		"  --layers            list the kept layers too, with their sizes\n"
		"  --json              print an array, with an object for each\n"
		"\n"
		"Each filter implies --all, and a run must pass them all:\n"
		"  --label NAME=VALUE  it has this label\n"
		"  --since TIME        it ran after 2026-01-31T09:00:00Z, 2026-01-31, or 2h ago\n"
		"  --until TIME        it started before this time\n"
		"  --policy NAME       it started under the policy with this name\n"
		"  --outcome WORD,...  live, succeeded, failed, tripped, timeout, memory, killed,\n"
		"                      ended, detached, abandoned, unknown\n"
		"  --denied            it had a denial that was not expected\n"
		"  --target TEXT       it was denied a target that holds this text\n"
		"  --incomplete        some of its records are lost or gone\n"
		"  --search TEXT       this is in its name, labels, command, programs, hosts or "
		"denials\n"
		"  --limit N           it is among the latest N of those\n",
	.main = ps_main,
};
