/* The identity and the system calls that a workload starts with. */
#pragma once

#include "base/user.h"
#include "policy/policy.h"

/*
 * Switches a sandbox's first process to the user, with the policy's capabilities. Once the sandbox
 * is confined, no command could do that itself. For an ordinary user it keeps two things of root's:
 * CAP_KILL, to pass signals on, and the file user 0, to start commands in root's cgroups.
 */
int privilege_drop(const struct policy *policy, const struct user *user, struct error *err);
/* Gives those two up, in a command's process. */
int privilege_settle(const struct policy *policy, const struct user *user, struct error *err);
/* Has the calls that process.allow must name fail with ENOSYS, here and in every descendant. */
int privilege_narrow_kernel(const struct policy *policy, struct error *err);
/* Applies process.deny_syscalls, in every calling convention of this machine. */
int privilege_filter_syscalls(const struct policy *policy, struct error *err);
