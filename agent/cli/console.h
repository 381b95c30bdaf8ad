/* Hands a command over to bailiff-console (console_main.c), which has SQLite and an HTTP server. */
#pragma once

#include "cli/cli.h"

/* Takes what a command's main() does. Returns only on failure, with the exit status. */
int cli_run_in_console(const struct command *command, int argc, char **argv);
