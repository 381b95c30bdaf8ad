/* Confines a container from its runtime's hook. */
#pragma once

#include "attach/oci.h"
#include "policy/load/load.h"
#include "settings/containers.h"

/* `policy->name` is the policy from the command line, or NULL. */
int container_confine(const struct container *container, const struct container_settings *settings,
		      const struct policy_request *policy, struct error *err);
