#include <errno.h>

#include "cli/cli.h"
#include "control/unload.h"

static int unload_main(const struct command *self, int argc, char **argv)
{
	struct error err;
	bool force;
	int status;

	if (!cli_lone_flag(self, argc, argv, "force", &force, 0, &status))
		return status;
	if (agent_unload(force, &err) == 0)
		return STATUS_YES;
	status = cli_failure(self, &err);
	return err.code == EBUSY ? STATUS_NO : status;
}

const struct command unload_command = {
	.name = "unload",
	.summary = "Remove bailiff's programs from the kernel",
	.usage = "[--force]",
	.help = "  --force  kill the live sandboxes first\n",
	.main = unload_main,
};
