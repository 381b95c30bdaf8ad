#include "cli/serving.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>

#include "base/file.h"
#include "cli/serving_rights.h"
#include "log/files.h"
#include "reports/console/listener.h"
#include "reports/console/server.h"
#include "reports/index/index.h"

struct request {
	const char *address, *token_file;
	struct strings state_dirs;
	struct guard guard;
};

/* One log under two names would show each run twice. */
static int add_state_dir(struct strings *state_dirs, const char *path, struct error *err)
{
	AUTO_CLOSE int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return fail_errno(err, "cannot open the state directory %s", path);
	VEC_EACH (earlier, state_dirs)
		if (same_file(*earlier, path))
			return 0;
	strings_add(state_dirs, path);
	return 0;
}

/* A log that does not exist yet is awaited. `group` is 0 unless the console was root. */
static int check_readable(const struct strings *state_dirs, gid_t group, struct error *err)
{
	VEC_EACH (state_dir, state_dirs) {
		AUTO(log_dir_close) struct log_dir dir = LOG_DIR_INIT;
		struct error cause;

		if (log_dir_open(*state_dir, &dir, &cause) == 0 || cause.code == ENOENT)
			continue;
		if (cause.code != EACCES)
			return fail(err, "%s", cause.text);
		if (!group)
			return fail(err, "%s; the log is private, so try sudo", cause.text);
		return fail(err,
			    "%s; the console gives up root, so run it as the log's owner, or "
			    "use `chgrp -R %u` and `chmod -R g+rX` on the log",
			    cause.text, group);
	}
	return 0;
}

/* There is nothing to save, and the index survives any end. */
static void leave(int signal)
{
	(void)signal;
	_exit(STATUS_YES);
}

static void announce(const struct request *request, const struct listener *listener)
{
	if (!listener->loopback)
		warn("others can reach %s, and the token and the log travel unencrypted; listen on "
		     "the loopback, behind a reverse proxy with TLS",
		     request->address);
	/* A fragment is never sent, so it reaches no server's log and no Referer. */
	if (request->token_file)
		printf("%s/\n", listener->url);
	else
		printf("%s/#token=%s\n", listener->url, request->guard.token);
	fflush(stdout);
	if (isatty(STDERR_FILENO))
		fputs("Open that address in a browser. Ctrl-C stops the console.\n", stderr);
}

static int serve(struct request *request, struct error *err)
{
	AUTO(listener_close) struct listener listener = { .fd = -1 };
	const struct strings *state_dirs = &request->state_dirs;
	gid_t group = geteuid() ? 0 : serving_log_group();
	AUTO_FREE char *index_path = NULL;
	struct server *server;
	uid_t uid;
	gid_t gid;

	signal(SIGINT, leave);
	signal(SIGTERM, leave);
	signal(SIGPIPE, SIG_IGN);
	if (guard_take_token(&request->guard, request->token_file, err) < 0 ||
	    listener_open(request->address, &listener, err) < 0)
		return -1;
	request->guard.any_address = !listener.loopback;
	serving_user(&uid, &gid);
	if (run_index_place(state_dirs, uid, gid, &index_path, err) < 0 ||
	    serving_confine(state_dirs, err) < 0 || check_readable(state_dirs, group, err) < 0 ||
	    server_start(listener.fd, &request->guard, state_dirs, index_path, &server, err) < 0)
		return -1;
	announce(request, &listener);
	return server_run(server, err);
}

int serve_main(const struct command *self, int argc, char **argv)
{
	static const struct option options[] = {
		{ "listen", required_argument, NULL, 'l' },
		{ "allow-host", required_argument, NULL, 'a' },
		{ "token-file", required_argument, NULL, 't' },
		CLI_COMMON_OPTIONS,
	};
	/* The server's threads use it until the process ends. */
	static struct request request = { .address = SERVE_DEFAULT_ADDRESS };
	struct error err;
	int option, status;

	while ((option = cli_option(self, argc, argv, "", options, &status)) != CLI_END) {
		if (option == CLI_STOP)
			return status;
		if (option == 'l')
			request.address = optarg;
		if (option == 't')
			request.token_file = optarg;
		if (option == CLI_STATE_DIR && add_state_dir(&request.state_dirs, optarg, &err) < 0)
			return cli_failure(self, &err);
		if (option == 'a' && guard_allow_host(&request.guard, optarg, &err) < 0)
			return cli_usage_error(self, "--allow-host: %s", err.text);
	}
	if (optind < argc)
		return cli_usage_error(self, "unexpected \"%s\"", argv[optind]);
	if (!request.state_dirs.count)
		strings_add(&request.state_dirs, cli_state_dir());
	serve(&request, &err);
	return cli_failure(self, &err);
}
