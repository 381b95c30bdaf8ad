/* Finds containers that are running without a sandbox, by the names of their cgroups. */
#pragma once

#include "base/json.h"
#include "daemon/registry.h"

/* All zeroes is a valid initial state. */
struct unconfined_containers {
	json_t *seen; /* from a cgroup's id to whether it has been reported */
};

/*
 * Records each unconfined container at its second sighting, as a hook may be about to confine it.
 */
void unconfined_containers_report(struct unconfined_containers *unconfined,
				  struct registry *registry);
void unconfined_containers_clear(struct unconfined_containers *unconfined);
