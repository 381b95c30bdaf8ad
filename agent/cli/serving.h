/* The work of `serve`, which only bailiff-console links. */
#pragma once

#include "cli/cli.h"

#define SERVE_DEFAULT_ADDRESS "127.0.0.1:9470"

int serve_main(const struct command *self, int argc, char **argv);
