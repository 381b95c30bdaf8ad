#include <errno.h>

#include "attach/unit.h"
#include "cli/cli.h"
#include "control/client.h"

static int detach_main(const struct command *self, int argc, char **argv)
{
	AUTO(response_free_auto) Bailiff__Response *found = NULL;
	Bailiff__Request request = BAILIFF__REQUEST__INIT;
	AUTO_CLOSE int agent = -1;
	struct error err, absent;
	int status, units;

	if (!cli_lone_flag(self, argc, argv, NULL, NULL, 1, &status))
		return status;
	agent = client_describe(cli_state_dir(), argv[optind], &found, &absent);
	if (agent < 0 && absent.code != ESRCH)
		return cli_failure(self, &absent);
	request.kind_case = BAILIFF__REQUEST__KIND_DETACH;
	request.detach = found ? found->sandboxes[0]->start->sandbox_id : NULL;
	if (found && client_call(agent, &request, NULL, &err) < 0)
		return cli_failure(self, &err);
	units = unit_release(found ? found->sandboxes[0]->start->sandbox : argv[optind], &err);
	if (units < 0)
		return cli_failure(self, &err);
	if (found || units)
		return STATUS_YES;
	error_print(&absent);
	return STATUS_NO;
}

const struct command detach_command = {
	.name = "detach",
	.summary = "Stop confining an attached workload, and leave it running",
	.usage = "NAME",
	.help = "It also undoes `attach --persist`.\n",
	.main = detach_main,
};
