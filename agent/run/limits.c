#include "run/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "host/cgroup.h"
#include "kernel/host.h"
#include "policy/units.h"
#include "run/caller.h"

#define CPU_PERIOD_US 100000
#define CPU_QUOTA_MIN_US 1000
#define MEBIBYTE (1u << 20)
#define PIDS_LIMIT (4u << 20)
#define CONTROLLER_FIX "boot with systemd.unified_cgroup_hierarchy=1 and without cgroup_disable="

static uint64_t percent_of_memory(unsigned percent)
{
	uint64_t total = (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize();

	return total / 100 * percent / MEBIBYTE * MEBIBYTE;
}

/* The code is ENOTSUP where the host lacks the file's controller. */
static int set_text(const char *cgroup, const char *file, const char *value, struct error *err)
{
	AUTO_FREE char *parent = xasprintf("%s/..", cgroup);
	AUTO_FREE char *root = xasprintf("%s/../..", cgroup);
	AUTO_FREE char *enable = xasprintf("+%.*s", (int)strcspn(file, "."), file);

	/*
	 * Try the write first: enabling a controller is slow, as it waits for every dying cgroup.
	 */
	if (cgroup_write(cgroup, file, value, err) == 0)
		return 0;
	if (err->code != ENOENT)
		return -1;
	if (cgroup_write(root, "cgroup.subtree_control", enable, err) < 0 ||
	    cgroup_write(parent, "cgroup.subtree_control", enable, err) < 0) {
		error_set(
			err, ENOTSUP,
			"this host does not offer the cgroup v2 \"%s\" controller; " CONTROLLER_FIX
			", or take the limit out of the policy",
			enable + 1);
		return -1;
	}
	return cgroup_write(cgroup, file, value, err);
}

static int set_number(const char *cgroup, const char *file, uint64_t value, struct error *err)
{
	AUTO_FREE char *text =
		value == QUANTITY_NONE ? xstrdup("max") : xasprintf("%" PRIu64, value);

	return set_text(cgroup, file, text, err);
}

/*
 * Writes a limit even if it is "max", since only an enabled controller counts usage and kills.
 * `asked` is the policy's value; without one, a missing controller is no error.
 */
static int set_limit(const char *cgroup, const char *file, uint64_t asked, uint64_t value,
		     uint64_t *in_force, struct error *err)
{
	bool needed = asked && asked != QUANTITY_NONE;

	if (set_number(cgroup, file, value, err) < 0)
		return err->code == ENOTSUP && !needed ? 0 : -1;
	*in_force = value == QUANTITY_NONE ? 0 : value;
	return 0;
}

static int limit_memory(const char *cgroup, uint64_t asked, const struct caller_limits *caller,
			uint64_t *in_force, struct error *err)
{
	uint64_t own = asked ? asked : percent_of_memory(DEFAULT_MEMORY_PERCENT);
	/* Otherwise the workload would swap, and not stop, at its limit. */
	uint64_t swap = own == QUANTITY_NONE ? caller->swap : 0;

	if (set_limit(cgroup, "memory.max", asked, MIN(own, caller->memory), in_force, err) < 0)
		return -1;
	if (set_number(cgroup, "memory.swap.max", swap, err) < 0 && err->code != ENOENT &&
	    err->code != ENOTSUP)
		return -1;
	return caller->memory_high == QUANTITY_NONE
		       ? 0
		       : set_number(cgroup, "memory.high", caller->memory_high, err);
}

static int limit_cpu(const char *cgroup, uint64_t thousandths, uint64_t *in_force,
		     struct error *err)
{
	AUTO_FREE char *text = NULL;
	uint64_t quota;
	unsigned stretch;

	if (thousandths == QUANTITY_NONE)
		return 0;
	quota = thousandths * CPU_PERIOD_US / 1000;
	stretch = quota < CPU_QUOTA_MIN_US ? 10 : 1;
	text = xasprintf("%" PRIu64 " %u", quota * stretch, CPU_PERIOD_US * stretch);
	*in_force = thousandths;
	return set_text(cgroup, "cpu.max", text, err);
}

/* Copies the caller's cpuset and I/O limits, for which a policy has no key. */
static int copy_others(const char *cgroup, const struct caller_limits *caller, struct error *err)
{
	const char *key;
	json_t *value;

	if ((caller->cpus && set_text(cgroup, "cpuset.cpus", caller->cpus, err) < 0) ||
	    (caller->mems && set_text(cgroup, "cpuset.mems", caller->mems, err) < 0))
		return -1;
	json_object_foreach (caller->io, key, value) {
		AUTO_FREE char *line = xasprintf("%s=%lld", key, json_integer_value(value));

		if (set_text(cgroup, "io.max", line, err) < 0)
			return -1;
	}
	return 0;
}

int limits_apply(const char *cgroup, const struct limits *asked, struct limits *in_force,
		 struct error *err)
{
	AUTO(caller_limits_clear) struct caller_limits caller = { 0 };
	uint64_t pids = asked->pids ? asked->pids : DEFAULT_PIDS;
	uint64_t cpu = asked->cpu_thousandths ? asked->cpu_thousandths : QUANTITY_NONE;
	uint64_t tmp = asked->tmp_bytes ? asked->tmp_bytes : percent_of_memory(DEFAULT_TMP_PERCENT);

	*in_force = (struct limits){ .tmp_bytes = tmp == QUANTITY_NONE ? 0 : tmp,
				     .timeout_ms = asked->timeout_ms };
	if (caller_limits_read(&caller, err) < 0)
		return -1;
	if (limit_memory(cgroup, asked->memory_bytes, &caller, &in_force->memory_bytes, err) < 0)
		return add_context(err, "limits.memory");
	if (set_limit(cgroup, "pids.max", asked->pids, MIN(pids, caller.pids), &in_force->pids,
		      err) < 0)
		return add_context(err, "limits.pids");
	if (limit_cpu(cgroup, MIN(cpu, caller.cpu_thousandths), &in_force->cpu_thousandths, err) <
	    0)
		return add_context(err, "limits.cpus");
	if (copy_others(cgroup, &caller, err) < 0)
		return add_context(err, "cannot give the sandbox its caller's limits");
	return 0;
}

int limits_share(const char *cgroup, const struct limits *in_force, struct error *err)
{
	/* The code is ENOENT where the host lacks the controller. */
	if (cgroup_write(cgroup, "cgroup.subtree_control", "+memory", err) < 0 &&
	    err->code != ENOENT)
		return -1;
	if (in_force->cpu_thousandths &&
	    cgroup_write(cgroup, "cgroup.subtree_control", "+cpu", err) < 0)
		return -1;
	return in_force->pids && in_force->pids < PIDS_LIMIT
		       ? set_number(cgroup, "pids.max", in_force->pids + 1, err)
		       : 0;
}

/* A failure lifts nothing, since the parent's limits hold for its children. */
void limits_repeat(int parent, const char *child)
{
	static const char *const files[] = { "memory.max", "cpu.max" };
	struct error ignored;

	for (size_t i = 0; i < COUNT(files); i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", child, files[i]), *text = NULL;

		if (file_read(parent, files[i], 64, &text, NULL, &ignored) == 0)
			file_write(parent, path, text, &ignored);
	}
}

void limits_lift(const char *cgroup, struct lifted_limits *lifted)
{
	static const char *const files[] = { "memory.max", "memory.high", "pids.max", "cpu.max" };
	struct error ignored;

	for (size_t i = 0; i < COUNT(files); i++) {
		AUTO_FREE char *path = xasprintf("%s/%s", cgroup, files[i]), *text = NULL;

		if (file_read(AT_FDCWD, path, 64, &text, NULL, &ignored) < 0 ||
		    starts_with(text, "max") || file_write(AT_FDCWD, path, "max", &ignored) < 0)
			continue;
		VEC_PUSH(&lifted->files, TAKE(path));
		VEC_PUSH(&lifted->values, TAKE(text));
	}
}

/* A cgroup that has gone has no process left to limit. */
int limits_restore(struct lifted_limits *lifted, struct error *err)
{
	int result = 0;

	for (size_t i = 0; i < lifted->files.count && result == 0; i++)
		if (file_write(AT_FDCWD, lifted->files.items[i], lifted->values.items[i], err) <
			    0 &&
		    err->code != ENOENT)
			result = add_context(err, "cannot put the sandbox's limits back");
	strings_clear(&lifted->files);
	strings_clear(&lifted->values);
	return result;
}

void limits_spare(pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/oom_score_adj", pid);
	struct error ignored;

	file_write(AT_FDCWD, path, "-1000", &ignored);
}

void limits_warn_of_missing(void)
{
	static const char *const controllers[] = { "memory", "pids" };
	AUTO_FREE char *root = NULL, *path = NULL, *offered = NULL;
	struct error ignored;

	if (host_cgroup_root(&root, &ignored) < 0)
		return;
	path = xasprintf("%s/cgroup.controllers", root);
	if (file_read(AT_FDCWD, path, 4096, &offered, NULL, &ignored) < 0)
		return;
	for (size_t i = 0; i < COUNT(controllers); i++)
		if (!strstr(offered, controllers[i]))
			warn("cgroup v2 has no \"%s\" controller here, so runs get no default for "
			     "limits.%s; " CONTROLLER_FIX,
			     controllers[i], controllers[i]);
}
