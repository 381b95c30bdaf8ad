/* bailiff show: one sandbox at a glance. */
#include <errno.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "base/text.h"
#include "cli/unreadable.h"
#include "control/member.h"
#include "log/query/dropped.h"
#include "reports/show/show.h"

/* The command that the last line suggests takes this many. */
#define LEAST_COLUMNS 66

static struct screen screen_of(FILE *out, bool all)
{
	struct screen screen = { .rows = 40, .columns = 120, .colour = text_colour(out) };
	struct winsize size;

	if (all)
		return (struct screen){ .colour = screen.colour };
	if (ioctl(fileno(out), TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col) {
		screen.rows = size.ws_row;
		screen.columns = MAX(size.ws_col, LEAST_COLUMNS);
	}
	return screen;
}

static int show(const struct command *self, const char *wanted, bool json, bool all)
{
	AUTO(shown_clear) struct shown shown = { 0 };
	AUTO_FREE char *name = NULL;
	struct error err;
	int result = cli_read_as_member(&err);

	if (result < 0)
		return cli_failure(self, &err);
	name = result ? sandbox_name_of_member(wanted, getuid()) : xstrdup(wanted);
	result = show_read(cli_state_dir(), name, 0, SHOW_LIMIT, &shown, &err);
	if (result < 0 && err.code != ENOENT)
		return cli_unreadable_log(self, &err);
	if (result == 0 && shown.damaged) {
		warn("what is left of the log in %s has no sandbox \"%s\", but it is damaged or "
		     "cut back; see `bailiff verify`",
		     cli_state_dir(), name);
		return STATUS_TROUBLE;
	}
	if (result == 0)
		log_warn_dropped(cli_state_dir(), name);
	if (result <= 0) {
		warn("no sandbox has the name or id \"%s\" in the log in %s; `bailiff ps --all` "
		     "lists them",
		     name, cli_state_dir());
		return STATUS_NO;
	}
	if (json)
		json_print(shown.json, stdout);
	else
		show_print(&shown, screen_of(stdout, all), stdout);
	return shown.damaged ? STATUS_TROUBLE : STATUS_YES;
}

static int show_main(const struct command *self, int argc, char **argv)
{
	static const struct option options[] = {
		{ "all", no_argument, NULL, 'a' },
		{ "json", no_argument, NULL, 'j' },
		CLI_COMMON_OPTIONS,
	};
	bool all = false, json = false;
	int option, status;

	while ((option = cli_option(self, argc, argv, "", options, &status)) != CLI_END) {
		if (option == CLI_STOP)
			return status;
		*(option == 'a' ? &all : &json) = true;
	}
	if (optind == argc)
		return cli_usage_error(self, "name a sandbox; `bailiff ps --all` lists them");
	if (optind + 1 < argc)
		return cli_usage_error(self, "unexpected \"%s\"", argv[optind + 1]);
	return show(self, argv[optind], json, all);
}

const struct command show_command = {
	.name = "show",
	.summary = "Show one sandbox: its outcome, processes, denials, hosts and files",
	.usage = "[--all] [--json] NAME|ID",
	.help = "A name means the newest sandbox that had it, live or ended.\n\n"
		"  --all   do not leave things out to fit the screen\n"
		"  --json  one object, with every key of a result file\n",
	.main = show_main,
};
