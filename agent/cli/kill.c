#include <errno.h>

#include "cli/cli.h"
#include "service/client.h"

static int kill_main(const struct command *self, int argc, char **argv)
{
	AUTO(response_free_auto) Bailiff__Response *response = NULL;
	Bailiff__Request request = BAILIFF__REQUEST__INIT;
	AUTO_CLOSE int agent = -1;
	struct error err;
	int status;

	if (!cli_lone_flag(self, argc, argv, NULL, NULL, 1, &status))
		return status;
	request.kind_case = BAILIFF__REQUEST__KIND_KILL;
	request.kill = argv[optind];
	agent = client_connect_if_needed(cli_state_dir(), &err);
	if (agent < 0 ? err.code != ENOENT : client_call(agent, &request, &response, &err) < 0)
		return cli_failure(self, &err);
	if (response && !response->missing)
		return STATUS_YES;
	warn("no sandbox named \"%s\" is running; `bailiff ps` lists those that are", request.kill);
	return STATUS_NO;
}

const struct command kill_command = {
	.name = "kill",
	.summary = "End a sandbox and every process in it",
	.usage = "NAME",
	.help = "",
	.main = kill_main,
};
