#include "daemon/unconfined_containers.h"

#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "daemon/log_worker.h"
#include "event/actions.h"
#include "host/cgroup.h"
#include "kernel/host.h"

#define CONTAINER_ID_DIGITS 64

/* Docker, Podman, containerd and CRI-O all put the id last, or before ".scope". */
static bool names_container(const char *name)
{
	const char *dash = strrchr(name, '-'), *id = dash ? dash + 1 : name;

	return strspn(id, "0123456789abcdef") == CONTAINER_ID_DIGITS && !strstr(name, "conmon") &&
	       (!id[CONTAINER_ID_DIGITS] || strcmp(id + CONTAINER_ID_DIGITS, ".scope") == 0);
}

static bool has_sandbox(const struct registry *registry, const char *path)
{
	const struct entry *entry;

	TAILQ_FOREACH (entry, &registry->entries, in_order)
		if (path_is_within(entry->path, path))
			return true;
	return false;
}

static bool report(struct registry *registry, const char *path)
{
	static const char detail[] = "a container is running without a sandbox";

	warn("%s: %s", detail, path);
	return log_worker_note(registry, ACTION_AGENT_UNCONFINED, path, detail);
}

void unconfined_containers_report(struct unconfined_containers *unconfined,
				  struct registry *registry)
{
	AUTO(strings_clear) struct strings paths = { 0 };
	AUTO(json_decref_auto) json_t *earlier = TAKE(unconfined->seen);
	AUTO_FREE char *root = NULL;
	struct error ignored;

	unconfined->seen = json_object();
	if (host_cgroup_root(&root, &ignored) == 0)
		cgroup_children(root, &paths);
	for (size_t i = 0; i < paths.count; i++) {
		const char *path = paths.items[i];
		uint64_t id = cgroup_id(path);
		AUTO_FREE char *key = xasprintf("%" PRIu64, id);
		const json_t *known = json_object_get(earlier, key);

		if (registry_find_cgroup(registry, id) || cgroup_is_empty(path))
			continue;
		if (!names_container(basename(path)))
			cgroup_children(path, &paths);
		else if (!has_sandbox(registry, path))
			json_object_set_new(unconfined->seen, key,
					    json_boolean(json_is_true(known) ||
							 (known && report(registry, path))));
	}
}

void unconfined_containers_clear(struct unconfined_containers *unconfined)
{
	json_decref(unconfined->seen);
}
