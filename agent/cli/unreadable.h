/* For the commands that read a log which their caller may have no right to. */
#pragma once

#include "cli/cli.h"

/*
 * A member who may not read the log gets its own sandboxes' records from the launcher. Returns 1 if
 * that is now so, 0 for any other caller, or -1.
 */
int cli_read_as_member(struct error *err);
/* Like cli_failure(), for an error from reading the log: it suggests sudo where that would help. */
int cli_unreadable_log(const struct command *command, const struct error *err);
