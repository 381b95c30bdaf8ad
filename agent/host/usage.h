/* What a cgroup's processes have used. */
#pragma once

#include <stdint.h>

#include "event.pb-c.h"

struct usage {
	uint64_t cpu_us, memory_peak, oom_kills, refused_forks;
	uint64_t own_ooms; /* how often the sandbox hit its own memory limit, not the host's */
};

/* Reads the cgroup's counters. Those of a missing controller are left unchanged. */
void usage_read(const char *cgroup, struct usage *usage);
/* The same, for only the counts of running into a limit. */
void usage_read_refusals(const char *cgroup, struct usage *usage);
Bailiff__Resources usage_record(const struct usage *usage);
