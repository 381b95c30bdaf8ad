#include "cli/unreadable.h"

#include <errno.h>

int cli_unreadable_log(const struct command *command, const struct error *err)
{
	if (err->code != EACCES && err->code != EPERM)
		return cli_failure(command, err);
	warn("%s; the log is private to root, so try sudo", err->text);
	return STATUS_TROUBLE;
}
