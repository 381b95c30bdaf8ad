#pragma once

#include "cli/cli.h"

/* Like cli_failure(), for an error from reading the log: it suggests sudo where that would help. */
int cli_unreadable_log(const struct command *command, const struct error *err);
