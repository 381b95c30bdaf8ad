/* `ps --all`, which runs in bailiff-console since it needs the index of runs. */
#pragma once

#include "cli/cli.h"

int ps_all_main(const struct command *self, int argc, char **argv);
