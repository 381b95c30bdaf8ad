/* Notices when calls may have got past the programs, records that, and stops the workloads. */
#pragma once

#include "daemon/registry.h"

/* Installs this build's programs where they are not, and begins to watch them. */
int coverage_open(struct registry *registry, struct error *err);
/* Call it about once a second, and before a sandbox's end is recorded. */
void coverage_check(struct registry *registry);
