/* Finds containers that are running without a sandbox, by the names of their cgroups. */
#pragma once

#include "base/json.h"
#include "daemon/registry.h"

/* All zeroes is a fresh one. */
struct census {
	json_t *seen; /* from a cgroup's id to whether it has been reported */
};

/* Records each that the last call saw too, since a hook may be about to confine a new one. */
void census_take(struct census *census, struct registry *registry);
void census_clear(struct census *census);
