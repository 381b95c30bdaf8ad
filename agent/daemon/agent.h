/* Runs the host's one agent, which installs the programs, serves commands and runs the workers. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct agent_options {
	const char *state_dir;
	const char *config; /* or NULL */
	/* Started by a command: send stderr to a file once ready, and exit when idle. */
	bool on_demand;
};

/* Returns when told to stop. Sandboxes stay confined, and the next agent adopts them. */
int agent_run(const struct agent_options *options, struct error *err);
