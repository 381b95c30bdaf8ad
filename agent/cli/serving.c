#include "cli/serving.h"

#include "base/file.h"
#include "cli/unreadable.h"
#include "reports/console/listener.h"
#include "reports/console/server.h"

struct request {
	const char *address, *token_file;
	struct strings state_dirs;
	struct guard guard;
};

static void request_clear(struct request *request)
{
	strings_clear(&request->state_dirs);
	guard_clear(&request->guard);
}

static int serve(const struct command *self, struct request *request)
{
	AUTO(listener_close) struct listener listener = { .fd = -1 };
	struct guard *guard = &request->guard;
	struct error err;

	if (guard_take_token(guard, request->token_file, &err) < 0 ||
	    listener_open(request->address, &listener, &err) < 0)
		return cli_failure(self, &err);
	guard->any_address = !listener.loopback;
	if (!listener.loopback)
		warn("others can reach %s, and the token and the log travel unencrypted; listen on "
		     "the loopback, behind a reverse proxy with TLS",
		     request->address);
	/* A fragment is never sent, so it reaches no server's log and no Referer. */
	printf("%s/%s%s\n", listener.url,
	       request->token_file ? "" : "#token=", request->token_file ? "" : guard->token);
	fflush(stdout);
	if (server_run(listener.fd, guard, &request->state_dirs, &err) < 0)
		return cli_failure(self, &err);
	return STATUS_YES;
}

int serve_main(const struct command *self, int argc, char **argv)
{
	static const struct option options[] = {
		{ "listen", required_argument, NULL, 'l' },
		{ "allow-host", required_argument, NULL, 'a' },
		{ "token-file", required_argument, NULL, 't' },
		CLI_COMMON_OPTIONS,
	};
	AUTO(request_clear) struct request request = { .address = SERVE_DEFAULT_ADDRESS };
	struct error err;
	int option, status;

	while ((option = cli_option(self, argc, argv, "", options, &status)) != CLI_END) {
		if (option == CLI_STOP)
			return status;
		if (option == 'l')
			request.address = optarg;
		if (option == 't')
			request.token_file = optarg;
		if (option == CLI_STATE_DIR)
			strings_add(&request.state_dirs, optarg);
		if (option == 'a' && guard_allow_host(&request.guard, optarg, &err) < 0)
			return cli_usage_error(self, "--allow-host: %s", err.text);
	}
	if (optind < argc)
		return cli_usage_error(self, "unexpected \"%s\"", argv[optind]);
	if (!request.state_dirs.count)
		strings_add(&request.state_dirs, cli_state_dir());
	return serve(self, &request);
}
