#include <fcntl.h>

#include "attach/containers.h"
#include "base/file.h"
#include "cli/policy_options.h"
#include "settings/settings.h"

static int confine(struct policy_request *request, const char *config, struct error *err)
{
	AUTO(container_clear) struct container container = { 0 };
	AUTO(settings_clear) struct settings settings = { 0 };
	AUTO_FREE char *state = NULL, *path = NULL, *text = NULL;
	size_t size;

	if (isatty(STDIN_FILENO))
		return fail(err, "a container runtime runs this; see `bailiff oci-hook --help`");
	if (read_all(STDIN_FILENO, "standard input", OCI_SIZE_LIMIT, &state, &size, err) < 0 ||
	    container_read_state(state, size, &container, err) < 0)
		return add_context(err, "in the container's state");
	path = xasprintf("%s/config.json", container.bundle);
	if (file_read(AT_FDCWD, path, OCI_SIZE_LIMIT, &text, &size, err) < 0)
		return -1;
	if (container_read_config(text, size, &container, err) < 0)
		return add_context(err, "%s", path);
	/* Leave the bundle's directory, so that no policy file is picked up from it. */
	if (chdir("/") < 0)
		return fail_errno(err, "cannot enter /");
	request->state_dir = cli_state_dir();
	if (settings_load(config, &settings, err) < 0 ||
	    container_confine(&container, &settings.containers, request, err) < 0)
		return add_context(err, "the container is not confined, so it must not start");
	return 0;
}

static int hook_main(const struct command *self, int argc, char **argv)
{
	static const struct option options[] = {
		POLICY_OPTIONS,
		{ "config", required_argument, NULL, 'c' },
		CLI_COMMON_OPTIONS,
	};
	AUTO(policy_options_clear) struct policy_request request = { 0 };
	const char *config = NULL;
	struct error err;
	int option, status;

	while ((option = cli_option(self, argc, argv, POLICY_LETTERS, options, &status)) !=
	       CLI_END) {
		if (option == CLI_STOP)
			return status;
		if (!policy_option(option, &request))
			config = optarg;
	}
	if (optind != argc)
		return cli_usage_error(self, "unexpected argument \"%s\"", argv[optind]);
	return confine(&request, config, &err) < 0 ? cli_failure(self, &err) : STATUS_YES;
}

const struct command oci_hook_command = {
	.name = "oci-hook",
	.summary = "Confine a container, as its runtime's createRuntime hook",
	.usage = "[-p POLICY] [--var NAME=VALUE]... [--config FILE]",
	.help = "  -p, --policy POLICY  in place of containers.policy in the settings\n"
		"  --var NAME=VALUE     set one of the policy's variables\n"
		"  --config FILE        the settings (default: /etc/bailiff/agent.yaml)\n"
		"\n"
		"Reads the container's state on standard input. Its id names the sandbox.\n",
	.main = hook_main,
};
