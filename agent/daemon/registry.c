/* The table of the host's sandboxes. */
#include "daemon/registry.h"

#include <string.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "host/cgroup.h"
#include "daemon/registry_parts.h"

#define MADE_UP_NAME_DIGITS 8

void registry_init(struct registry *registry)
{
	TAILQ_INIT(&registry->entries);
	registry->watcher = -1;
	registry->spare_tables = true;
	registry->boot_time = time_of_boot_ns();
}

struct entry *registry_add(struct registry *registry, const char *id, const char *name, char *path,
			   uint64_t cgroup)
{
	struct entry *entry = xcalloc(1, sizeof(*entry));

	snprintf(entry->id, sizeof(entry->id), "%s", id);
	entry->registry = registry;
	entry->name = xstrdup(name);
	entry->path = path;
	entry->fold.path = xasprintf(RUN_DIR "/repeats-%s", id);
	entry->cgroup = cgroup ? cgroup : cgroup_id(path);
	TAILQ_INSERT_TAIL(&registry->entries, entry, in_order);
	LIST_INSERT_HEAD(&registry->buckets[entry->cgroup % SANDBOX_LIMIT], entry, in_bucket);
	if (++registry->count > registry->peak)
		registry->peak = registry->count;
	return entry;
}

static void release(struct registry *registry, struct entry *entry)
{
	if (entry->gate)
		gate_close(entry->gate, false);
	intake_forget(entry);
	watch_forget(entry);
	withheld_clear(&entry->withheld);
	TAILQ_REMOVE(&registry->entries, entry, in_order);
	LIST_REMOVE(entry, in_bucket);
	registry->count--;
	registry->ending -= entry->cause != NULL;
	if (entry->before)
		bailiff__event__free_unpacked(entry->before, NULL);
	free(entry->name);
	free(entry->path);
	free(entry->cause);
	free(entry);
}

void registry_forget(struct registry *registry, struct entry *entry)
{
	withheld_remove(entry);
	release(registry, entry);
}

void registry_clear(struct registry *registry)
{
	while (!TAILQ_EMPTY(&registry->entries))
		release(registry, TAILQ_FIRST(&registry->entries));
	close_descriptor(&registry->watcher);
}

struct entry *registry_find(const struct registry *registry, const char *key)
{
	struct entry *entry;

	TAILQ_FOREACH (entry, &registry->entries, in_order)
		if (strcmp(entry->id, key) == 0 ||
		    (!entry->lifted && strcmp(entry->name, key) == 0))
			return entry;
	return NULL;
}

struct entry *registry_find_cgroup(const struct registry *registry, uint64_t cgroup)
{
	struct entry *entry;

	LIST_FOREACH (entry, &registry->buckets[cgroup % SANDBOX_LIMIT], in_bucket)
		if (entry->cgroup == cgroup)
			return entry;
	return NULL;
}

int registry_create(struct registry *registry, const char *name, const char *cgroup,
		    struct entry **out, struct error *err)
{
	uint8_t random[SANDBOX_ID_SIZE / 2];
	AUTO_FREE char *id = NULL;
	AUTO_FREE char *made_up = NULL;
	char *path;

	if (registry->count >= SANDBOX_LIMIT)
		return fail(err, "this host has %d live sandboxes, which is the limit",
			    SANDBOX_LIMIT);
	if (registry_find(registry, name))
		return fail(
			err,
			"a sandbox named \"%s\" is running; pick another --name, or end it with "
			"`bailiff kill %s`",
			name, name);
	if (getrandom(random, sizeof(random), 0) < 0)
		return fail_errno(err, "cannot get random bytes");
	id = text_hex(random, sizeof(random));
	made_up = xasprintf("run-%.*s", MADE_UP_NAME_DIGITS, id);
	if (cgroup)
		path = xstrdup(cgroup);
	else if (cgroup_make(id, &path, err) < 0)
		return -1;
	*out = registry_add(registry, id, *name ? name : made_up, path, 0);
	(*out)->attached = cgroup != NULL;
	return 0;
}
