/* A policy's `limits` on a cgroup, and what the cgroup used. */
#pragma once

#include "policy/policy.h"

/* Fails, with the fix, where the host lacks a controller that a limit needs. */
int limits_apply(const char *cgroup, const struct limits *limits, struct error *err);

struct usage {
	uint64_t cpu_us, memory_peak, oom_kills, refused_forks;
};

/* What a missing controller would have counted is left as it is. */
void usage_read(const char *cgroup, struct usage *usage);
