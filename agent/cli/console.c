#include "cli/console.h"

#include <string.h>

#include "base/helper.h"
#include "base/memory.h"

int cli_run_in_console(const struct command *command, int argc, char **argv)
{
	AUTO_FREE char **words = xcalloc(argc + 2, sizeof(*words));
	struct error err;

	memcpy(words + 1, argv, argc * sizeof(*words));
	helper_execute(CONSOLE_PROGRAM, words, &err);
	return cli_failure(command, &err);
}
