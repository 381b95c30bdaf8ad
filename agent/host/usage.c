#include "host/usage.h"

#include "host/cgroup.h"

void usage_read(const char *cgroup, struct usage *usage)
{
	cgroup_read_number(cgroup, "cpu.stat", "usage_usec", &usage->cpu_us);
	cgroup_read_number(cgroup, "memory.peak", NULL, &usage->memory_peak);
	usage_read_refusals(cgroup, usage);
}

void usage_read_refusals(const char *cgroup, struct usage *usage)
{
	cgroup_read_number(cgroup, "memory.events", "oom_kill", &usage->oom_kills);
	cgroup_read_number(cgroup, "memory.events", "oom", &usage->own_ooms);
	cgroup_read_number(cgroup, "pids.events", "max", &usage->refused_forks);
}

Bailiff__Resources usage_record(const struct usage *usage)
{
	Bailiff__Resources record = BAILIFF__RESOURCES__INIT;

	record.cpu_ms = usage->cpu_us / 1000;
	record.memory_peak_bytes = usage->memory_peak;
	record.oom_kills = usage->oom_kills;
	record.refused_forks = usage->refused_forks;
	return record;
}
