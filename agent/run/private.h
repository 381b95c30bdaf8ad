/* The workload's private home and temporary directories. */
#pragma once

#include "policy/policy.h"

/*
 * Mounts the private directories, and the policy's visible paths on top. Call it in the workload's
 * own mount namespace. Together they hold `bytes`, or any amount if that is 0.
 */
int private_dirs_mount(const struct policy *policy, uint64_t bytes, uid_t uid, gid_t gid,
		       struct error *err);
