/* Copies the files that a policy's home.copy names into the workload's private home. */
#pragma once

#include "base/user.h"
#include "policy/policy.h"

/* Call it as root, while the host's files are still in sight. It reads with the user's rights. */
int home_fill(const struct policy *policy, const struct user *user, const char *home,
	      struct error *err);
