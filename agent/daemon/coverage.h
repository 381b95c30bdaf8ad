/* Notices when calls may have got past the programs, says so in the log, and stops the workloads.
 */
#pragma once

#include <stdbool.h>

#include "kernel/skips.h"

struct coverage {
	struct skips *skips;
	bool unsound; /* the preemption model no longer suits the method */
};

struct registry;

/* Installs this build's programs where they are not, and begins to watch them. */
int coverage_open(struct coverage *coverage, struct error *err);
void coverage_close(struct coverage *coverage);
/* Call it about once a second, and before a sandbox's end is recorded. */
void coverage_check(struct registry *registry);
