#include "cli/unreadable.h"

#include <errno.h>

#include "control/client.h"
#include "control/member.h"

int cli_read_as_member(struct error *err)
{
	AUTO_FREE char *log = xasprintf("%s/log", cli_state_dir());
	AUTO_CLOSE int launcher = -1;

	if (access(log, R_OK) == 0 || errno != EACCES || !acting_as_member())
		return 0;
	launcher = client_connect_if_needed(cli_state_dir(), err);
	return launcher < 0 ? -1 : 1;
}

int cli_unreadable_log(const struct command *command, const struct error *err)
{
	if (err->code != EACCES && err->code != EPERM)
		return cli_failure(command, err);
	warn("%s; the log is private to root, so try sudo", err->text);
	return STATUS_TROUBLE;
}
