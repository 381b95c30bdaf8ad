#include "daemon/attached.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "event/fields.h"
#include "base/clock.h"
#include "base/file.h"
#include "host/resolver_files.h"
#include "kernel/host.h"
#include "host/cgroup.h"
#include "host/process.h"
#include "control/start.h"

/* A workload may since have changed its /etc/hosts, so a reload takes the one from its start. */
static char *hosts_path(const struct entry *entry)
{
	return xasprintf(RUN_DIR "/hosts-%s", entry->id);
}

static int keep_hosts(const struct entry *entry, ProtobufCBinaryData hosts, struct error *err)
{
	AUTO_FREE char *path = hosts_path(entry);
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	if (fd < 0 || write_all(fd, hosts.data, hosts.len) < 0)
		return fail_errno(err, "cannot write %s", path);
	return 0;
}

void attached_forget(const struct entry *entry)
{
	AUTO_FREE char *path = hosts_path(entry);

	unlink(path);
}

void attached_trust_init(void)
{
	char exe[PATH_MAX] = "";
	struct error err;

	if (readlink("/proc/1/exe", exe, sizeof(exe) - 1) > 0 &&
	    (strcmp(basename(exe), "systemd") == 0 ||
	     strcmp(basename(exe), "systemd (deleted)") == 0) &&
	    kernel_trust_process(1, &err) < 0)
		error_print(&err);
}

static int check_place(const char *path, struct error *err)
{
	AUTO_FREE char *root = NULL, *own = NULL, *agents = NULL;
	size_t depth = 0;

	if (host_cgroup_root(&root, err) < 0 || cgroup_path("", &own, err) < 0 ||
	    process_cgroup(getpid(), &agents, err) < 0)
		return -1;
	if (!path_is_within(path, root) || !cgroup_id(path))
		return fail(err, "%s is not a cgroup beneath %s", path, root);
	if (strcmp(path, root) == 0)
		return fail(err, "that is the root cgroup, which holds the whole host; give the "
				 "workload a cgroup of its own");
	if (path_is_within(agents, path))
		return fail(err, "%s holds bailiff's agent; give the workload a cgroup of its own",
			    path);
	if (path_is_within(path, own))
		return fail(err, "%s is bailiff's own; `bailiff reload` changes a sandbox's policy",
			    path);
	for (const char *at = path + strlen(root); *at; at++)
		depth += *at == '/';
	if (depth > CGROUP_LEVEL_LIMIT)
		return fail(err, "%s lies more than %d cgroups deep; attach to one above it", path,
			    CGROUP_LEVEL_LIMIT);
	return 0;
}

/* Returns 1 if the cgroup is confined already and that is all that was asked. */
static int clear_the_way(struct registry *registry, const Bailiff__AttachRequest *request,
			 const char *path, struct error *err)
{
	bool container = strcmp(request->start->record->origin, ORIGIN_CONTAINER) == 0;
	struct entry *entry;

	TAILQ_FOREACH (entry, &registry->entries, in_order) {
		bool same = strcmp(entry->path, path) == 0,
		     overlaps =
			     path_is_within(entry->path, path) || path_is_within(path, entry->path);

		if (overlaps || strcmp(entry->name, request->name) == 0)
			registry_notice_end(registry, entry);
		if (!overlaps || entry->lifted)
			continue;
		if (same && request->restarting && !container && !entry->cause)
			return 1;
		/* The runtime has reused the cgroup, and only its own process is there yet. */
		if (same && container && cgroup_holds_only(path, request->start->record->pid))
			registry_lift(registry, entry, "ended");
		else
			return fail(
				err,
				"%s overlaps the sandbox \"%s\" (%s); a process has one policy, "
				"so reload or detach that one",
				path, entry->name, entry->path);
	}
	return 0;
}

int attached_start(struct registry *registry, Bailiff__AttachRequest *request, struct error *err)
{
	const Bailiff__SandboxStart *record = request->start->record;
	AUTO_FREE char *path = field_text(request->cgroup);
	struct entry *entry;
	int done;

	done = check_place(path, err) < 0 ? -1 : clear_the_way(registry, request, path, err);
	if (done)
		return done < 0 ? -1 : 0;
	attached_trust_init();
	if (registry_create(registry, request->name, path, &entry, err) < 0)
		return -1;
	if ((strcmp(record->origin, ORIGIN_CONTAINER) != 0 ||
	     kernel_trust_process(record->pid, err) == 0) &&
	    keep_hosts(entry, request->start->hosts, err) == 0 &&
	    registry_start(registry, entry, request->start, &(struct log_position){ 0 }, err) == 0)
		return 0;
	registry_lift(registry, entry, "abandoned");
	return -1;
}

/* All that is not the policy stays as it was at the start. */
static Bailiff__SandboxStart with_policy(Bailiff__SandboxStart start,
					 const Bailiff__SandboxStart *given)
{
	start.policy_name = given->policy_name;
	start.mode = given->mode;
	start.policy = given->policy;
	start.rules = given->rules;
	start.n_rules = given->n_rules;
	start.vars = given->vars;
	start.n_vars = given->n_vars;
	start.given_vars = given->given_vars;
	start.n_given_vars = given->n_given_vars;
	start.not_applied = given->not_applied;
	start.n_not_applied = given->n_not_applied;
	return start;
}

int attached_reload(struct registry *registry, struct entry *entry, Bailiff__StartRequest *request,
		    struct error *err)
{
	AUTO_FREE char *path = hosts_path(entry), *hosts = NULL;
	Bailiff__Event *before;
	Bailiff__SandboxStart merged;
	struct sandbox settings;
	struct error later;

	memcpy(&settings, request->settings.data, sizeof(settings));
	settings.cgroup = entry->cgroup;
	if (!entry->attached)
		hosts = field_text(request->hosts);
	if ((!hosts && file_read(AT_FDCWD, path, HOSTS_SIZE_LIMIT, &hosts, NULL, err) < 0) ||
	    kernel_add_table(registry->kernel, request->table.data, request->table.len,
			     &settings.table, err) < 0)
		return -1;
	if (entry->gate)
		gate_settle(entry->gate);
	registry_collect(registry);
	if (log_flush(registry->log, err) < 0 || withheld_take(entry, request, err) < 0)
		return -1;
	before = event_copy(entry->live->start);
	merged = with_policy(*before->start, request->record);
	merged.table = settings.table;
	if (registry_append_policy(registry, entry, "reload", &merged, err) < 0) {
		bailiff__event__free_unpacked(before, NULL);
		return -1;
	}
	/* The record stands from here on, so the rest is done whatever else fails. */
	if (entry->before)
		bailiff__event__free_unpacked(entry->before, NULL);
	entry->before = before;
	if (log_sync(registry->log, &later) < 0)
		error_print(&later);
	if (kernel_configure_sandbox(&settings, err) < 0) {
		registry_append_loss(
			registry, entry, "gap", 0,
			"the reload failed, and the policy before it is still in force", &later);
		if (entry->gate)
			gate_configure(entry->gate, before->start, "", &later);
		return -1;
	}
	if (entry->gate &&
	    gate_configure(entry->gate, entry->live->start->start, hosts, &later) < 0)
		warn("%s: %s", entry->name, later.text);
	return 0;
}
