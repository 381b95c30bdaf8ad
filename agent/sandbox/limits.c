#include "sandbox/limits.h"

#include <errno.h>
#include <inttypes.h>

#include "sandbox/cgroup.h"

#define CPU_PERIOD_US 100000
#define CPU_QUOTA_MIN_US 1000

static int set_limit(const char *cgroup, const char *key, const char *controller, const char *value,
		     struct error *err)
{
	AUTO_FREE char *parent = xasprintf("%s/..", cgroup);
	AUTO_FREE char *root = xasprintf("%s/../..", cgroup);
	AUTO_FREE char *enable = xasprintf("+%s", controller);
	AUTO_FREE char *file = xasprintf("%s.max", controller);

	if (cgroup_write(root, "cgroup.subtree_control", enable, err) < 0 ||
	    cgroup_write(parent, "cgroup.subtree_control", enable, err) < 0)
		return fail(err,
			    "limits.%s needs the cgroup v2 \"%s\" controller, which this host does "
			    "not offer; boot with systemd.unified_cgroup_hierarchy=1 and without "
			    "cgroup_disable=, or take the limit out of the policy",
			    key, controller);
	if (cgroup_write(cgroup, file, value, err) < 0)
		return add_context(err, "limits.%s", key);
	return 0;
}

int limits_apply(const char *cgroup, const struct limits *limits, struct error *err)
{
	uint64_t quota = limits->cpu_thousandths * CPU_PERIOD_US / 1000;
	unsigned stretch = quota < CPU_QUOTA_MIN_US ? 10 : 1;
	AUTO_FREE char *memory = xasprintf("%" PRIu64, limits->memory_bytes);
	AUTO_FREE char *pids = xasprintf("%" PRIu64, limits->pids);
	AUTO_FREE char *cpus =
		xasprintf("%" PRIu64 " %u", quota * stretch, CPU_PERIOD_US * stretch);

	if (limits->memory_bytes) {
		if (set_limit(cgroup, "memory", "memory", memory, err) < 0)
			return -1;
		/* Otherwise the workload would swap, and not stop, at its limit. */
		if (cgroup_write(cgroup, "memory.swap.max", "0", err) < 0 && err->code != ENOENT)
			return -1;
	}
	if (limits->pids && set_limit(cgroup, "pids", "pids", pids, err) < 0)
		return -1;
	if (limits->cpu_thousandths && set_limit(cgroup, "cpus", "cpu", cpus, err) < 0)
		return -1;
	return 0;
}

void usage_read(const char *cgroup, struct usage *usage)
{
	cgroup_read_number(cgroup, "cpu.stat", "usage_usec", &usage->cpu_us);
	cgroup_read_number(cgroup, "memory.peak", NULL, &usage->memory_peak);
	cgroup_read_number(cgroup, "memory.events", "oom_kill", &usage->oom_kills);
	cgroup_read_number(cgroup, "pids.events", "max", &usage->refused_forks);
}
