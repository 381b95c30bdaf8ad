/* What `ps` shares with ps_all.c. */
#pragma once

#include "cli/cli.h"

#define PS_COMMAND_WIDTH 60

extern const struct command ps_command;
/* After --all, --layers and --json come the filters, which are named as the index's parameters. */
extern const struct option ps_options[];
