/* The options that choose recorded runs, shared by `learn` and `replay`. */
#pragma once

#include "cli/policy_options.h"
#include "learn/runs.h"

enum {
	OPTION_SANDBOX = 0x1200,
	OPTION_RUN_LABEL,
};

/* clang-format off */
#define RUN_OPTIONS { "sandbox", required_argument, NULL, OPTION_SANDBOX }, \
	{ "label", required_argument, NULL, OPTION_RUN_LABEL }
/* clang-format on */
#define RUN_USAGE "(--sandbox NAME|ID... | --label NAME=VALUE...)"
#define RUN_HELP                                                                                   \
	"  --sandbox NAME|ID    a recorded run; a name means the newest that had it\n"             \
	"  --label NAME=VALUE   every recorded run that has all the labels given\n"

/* Takes `option` and optarg into `choice`, which starts as all zeroes. */
void run_option(int option, struct run_choice *choice);
/* Takes operands as more sandboxes, and finds the runs. False if it printed an error. */
bool run_options_finish(const struct command *command, int argc, char **argv,
			struct run_choice *choice);
