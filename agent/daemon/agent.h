/* The host's one agent: it installs the programs, serves commands and runs the workers. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct agent_options {
	const char *state_dir;
	const char *config; /* or NULL */
	/* Started by a command: turn stderr to a file when ready, and leave when idle. */
	bool on_demand;
};

/* Returns when told to stop. Sandboxes stay confined, and the next agent adopts them. */
int agent_run(const struct agent_options *options, struct error *err);
