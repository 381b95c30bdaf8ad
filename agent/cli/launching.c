#include "cli/launching.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/wait.h"
#include "policy/load/settings.h"

void open_missing_streams(void)
{
	for (int fd = 0; fd < STREAM_COUNT; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
			break;
}

/* No message quotes the argument, which may be a secret. */
int env_add(struct strings *env, const char *entry, struct error *err)
{
	AUTO_FREE char *name = xmemdup(entry, strcspn(entry, "="));
	size_t count = env->count;

	if (!strchr(entry, '=') || !env_name_is_valid(name, false))
		return fail(err, "--env takes NAME=VALUE, with a name of letters, digits and _");
	environment_put(env, entry);
	return env->count == count ? fail(err, "--env sets %s twice", name) : 0;
}

int exit_status(const struct run_outcome *outcome, bool fail_on_deny)
{
	const struct summary *summary = &outcome->summary;

	/* A lost event may have been a denial, and a boundary that does not hold makes none. */
	if (fail_on_deny && !outcome->status &&
	    (summary->denied || summary->lost || summary->gap || summary->unattributed ||
	     summary->breached))
		return RUN_DENIALS;
	return outcome->status;
}

int launch_failure(const struct command *command, const struct error *err)
{
	int signal_number = err->code == EINTR ? signal_pending_ending() : 0, status;

	signal_unblock_ending();
	status = cli_failure(command, err);
	return signal_number ? 128 + signal_number : status;
}
