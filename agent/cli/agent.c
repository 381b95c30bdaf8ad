#include "daemon/agent.h"

#include <stddef.h>

#include "cli/cli.h"

static int agent_main(const struct command *self, int argc, char **argv)
{
	static const struct option options[] = {
		{ "config", required_argument, NULL, 'c' },
		{ "on-demand", no_argument, NULL, 'd' },
		CLI_COMMON_OPTIONS,
	};
	struct agent_options agent = { 0 };
	struct error err;
	int option, status;

	while ((option = cli_option(self, argc, argv, "", options, &status)) != CLI_END) {
		if (option == CLI_STOP)
			return status;
		if (option == 'c')
			agent.config = optarg;
		else
			agent.on_demand = true;
	}
	if (optind < argc)
		return cli_usage_error(self, "unexpected \"%s\"", argv[optind]);
	agent.state_dir = cli_state_dir();
	return agent_run(&agent, &err) < 0 ? cli_failure(self, &err) : STATUS_YES;
}

const struct command agent_command = {
	.name = "agent",
	.summary = "Run the host's agent in the foreground",
	.usage = "[--config FILE]",
	.help = "  --config FILE  the settings (default: /etc/bailiff/agent.yaml, if it exists)\n"
		"\n"
		"`bailiff run` starts an agent when it needs one, so this is optional.\n",
	.main = agent_main,
};
