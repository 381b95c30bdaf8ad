/* The identity and the system calls that a workload starts with. */
#pragma once

#include "base/user.h"
#include "policy/policy.h"

/* Switches this process to the user, irreversibly, with the policy's capabilities. */
int privilege_drop(const struct policy *policy, const struct user *user, struct error *err);
/* Applies process.deny_syscalls, in every calling convention of this machine. */
int privilege_filter_syscalls(const struct policy *policy, struct error *err);
