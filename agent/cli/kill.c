#include <errno.h>

#include "cli/cli.h"
#include "control/client.h"

static int kill_main(const struct command *self, int argc, char **argv)
{
	Bailiff__Request request = BAILIFF__REQUEST__INIT;
	AUTO_CLOSE int agent = -1;
	struct error err;
	int status;

	if (!cli_lone_flag(self, argc, argv, NULL, NULL, 1, &status))
		return status;
	request.kind_case = BAILIFF__REQUEST__KIND_KILL;
	request.kill = argv[optind];
	agent = client_call_about(cli_state_dir(), request.kill, &request, NULL, &err);
	if (agent >= 0)
		return STATUS_YES;
	status = cli_failure(self, &err);
	return err.code == ESRCH ? STATUS_NO : status;
}

const struct command kill_command = {
	.name = "kill",
	.summary = "End a sandbox and every process in it",
	.usage = "NAME",
	.help = "",
	.main = kill_main,
};
