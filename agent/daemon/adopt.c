/* How a new agent takes over the sandboxes of the last one. */
#include <inttypes.h>

#include "event/fields.h"
#include "workers/log/pending_repeats.h"
#include "host/cgroup.h"
#include "host/process.h"
#include "daemon/attached.h"
#include "control/start.h"

/* Any process that is in the network namespace that the sandbox started in, or 0. */
static pid_t find_networked(const struct entry *entry)
{
	const Bailiff__SandboxStart *start = entry->live->start->start;
	AUTO(pids_clear) struct pids pids = { 0 };
	AUTO_FREE char *wanted = NULL;

	for (size_t i = 0; i < start->n_namespaces && !wanted; i++)
		if (strcmp(start->namespaces[i]->key, "net") == 0)
			wanted = field_text(start->namespaces[i]->value);
	VEC_PUSH(&pids, getpid());
	cgroup_pids(entry->path, &pids);
	VEC_EACH (pid, &pids)
		if (wanted && namespace_of(*pid, "net") == strtoull(wanted, NULL, 10))
			return *pid;
	return 0;
}

static void reopen_gate(struct entry *entry)
{
	pid_t pid = find_networked(entry);
	struct error err;

	if (!pid || (registry_open_gate(entry, pid, &err) == 0 &&
		     gate_configure(entry->gate, entry->live->start->start, "", &err) == 0))
		return;
	warn("%s cannot look names up: %s", entry->name, err.text);
	if (entry->gate)
		gate_close(TAKE(entry->gate), false);
}

static void adopt_logged(struct registry *registry, const struct live_sandbox *live)
{
	const Bailiff__SandboxStart *start = live->start->start;
	struct entry *entry = registry_add(registry, live->start->sandbox_id, live->start->sandbox,
					   field_text(start->cgroup), start->cgroup_id);
	struct sandbox sandbox;
	struct error err;

	entry->live = live;
	held_recover(entry->fold.path, entry->id, registry->log);
	entry->attached = *start->origin && strcmp(start->origin, ORIGIN_RUN) != 0;
	if (!kernel_find_sandbox(registry->kernel, entry->cgroup, &sandbox)) {
		/* After a reboot, whatever has its path is none of ours to kill. */
		if (entry->attached)
			registry_lift(registry, entry, "unknown");
		else
			registry_end(registry, entry, "unknown", -1);
		return;
	}
	if (start->table && sandbox.table != start->table)
		registry_append_loss(
			registry, entry, "gap", 0,
			"an agent stopped during a reload, and the policy before it is "
			"still in force",
			&err);
	registry_notice_end(registry, entry);
	if (!entry->cause)
		reopen_gate(entry);
}

/* A cgroup that an agent made and never started, or one whose start is not in this log. */
static void adopt_strays(struct registry *registry)
{
	AUTO(strings_clear) struct strings paths = { 0 };

	cgroup_list(&paths);
	VEC_EACH (path, &paths) {
		const char *name = strrchr(*path, '/') + 1;

		if (!registry_find(registry, name))
			registry_end(registry,
				     registry_add(registry, name, name, xstrdup(*path),
						  cgroup_id(*path)),
				     "unknown", -1);
	}
}

/* The loss of a log must not set an attached workload free. */
static void adopt_unlogged(struct registry *registry, uint64_t cgroup)
{
	Bailiff__SandboxStart start = BAILIFF__SANDBOX_START__INIT;
	AUTO_FREE char *path = cgroup_path_of(cgroup);
	AUTO_FREE char *name = xasprintf("cgroup-%" PRIu64, cgroup);
	struct entry *entry;
	struct error err;

	if (!path) {
		kernel_remove_sandbox(registry->kernel, cgroup);
		gates_forget(&registry->gates, cgroup);
		return;
	}
	warn("%s is confined by a policy that is not in the log; it goes by the name %s", path,
	     name);
	if (registry_create(registry, name, path, &entry, &err) < 0)
		return;
	start.origin = ORIGIN_ATTACH;
	start.policy_name = start.mode = "unknown";
	start.cgroup = field_of(path);
	start.cgroup_id = cgroup;
	if (registry_append_policy(registry, entry, "start", &start, &err) == 0)
		registry_append_loss(registry, entry, "unknown", 0,
				     "its earlier records are not in this log", &err);
}

void registry_adopt(struct registry *registry)
{
	struct cgroup_ids confined = { 0 };

	for (const struct live_sandbox *live = NULL; (live = log_live_next(registry->log, live));)
		adopt_logged(registry, live);
	grant_pool_adopt(&registry->gates.pool);
	adopt_strays(registry);
	kernel_list_sandboxes(&confined);
	VEC_EACH (cgroup, &confined)
		if (!registry_find_cgroup(registry, *cgroup))
			adopt_unlogged(registry, *cgroup);
	free(confined.items);
	attached_trust_init();
}
