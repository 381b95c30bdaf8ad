/* Reads the limits of the cgroups that `run` was started in, so that the sandbox can keep them. */
#pragma once

#include <stdint.h>

#include "base/json.h"

/* Each limit is the tightest from the caller's cgroup up to the root, or QUANTITY_NONE. */
struct caller_limits {
	uint64_t memory, memory_high, swap, pids, cpu_thousandths;
	char *cpus, *mems; /* as cpuset lists them, or NULL */
	json_t *io;        /* numbers, under keys such as "8:0 rbps" */
};

int caller_limits_read(struct caller_limits *out, struct error *err);
void caller_limits_clear(struct caller_limits *limits);
