/*
 * bailiff-console, whose first argument names a command. It is a program of its own because loading
 * SQLite and libevent's HTTP would slow the start of every other command.
 */
#include <sys/prctl.h>

#include "base/memory.h"
#include "base/portable.h"
#include "base/text.h"
#include "cli/ps.h"
#include "cli/ps_all.h"
#include "cli/serving.h"

extern const struct command serve_command;

static const struct {
	const struct command *command;
	int (*main)(const struct command *self, int argc, char **argv);
} commands[] = {
	{ &serve_command, serve_main },
	{ &ps_command, ps_all_main },
};

static int dispatch(int argc, char **argv)
{
	for (size_t i = 0; argc > 1 && i < COUNT(commands); i++)
		if (is(argv[1], commands[i].command->name))
			return commands[i].main(commands[i].command, argc - 1, argv + 1);
	warn("only bailiff runs this program; try `bailiff serve`");
	return STATUS_TROUBLE;
}

int main(int argc, char **argv)
{
	int status;

	/* The BPF programs shield processes of this name from every workload. */
	prctl(PR_SET_NAME, "bailiff");
	portable_init();
	status = dispatch(argc, argv);
	if (fflush(stdout) != 0 || ferror(stdout)) {
		warn("cannot write the output");
		return STATUS_TROUBLE;
	}
	return status;
}
