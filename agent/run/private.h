/* The workload's private home and temporary directories. */
#pragma once

#include "policy/policy.h"

/*
 * Mounts them, and over them the policy's `kept` paths. Call it in a mount namespace of the
 * workload's own, with which they will go. Together they hold `bytes`, or any amount if that is 0.
 */
int private_dirs_mount(const struct policy *policy, uint64_t bytes, uid_t uid, gid_t gid,
		       struct error *err);
