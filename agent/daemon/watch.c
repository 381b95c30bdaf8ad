#include "daemon/watch.h"

#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/inotify.h>

#include "daemon/ending.h"

#define NOTICES_SIZE (16 * (sizeof(struct inotify_event) + NAME_MAX + 1))

/*
 * Watches the cgroup's parent, where its removal shows. If that fails, the next tick checks by
 * hand.
 */
static void watch(struct entry *entry)
{
	struct registry *registry = entry->registry;
	AUTO_FREE char *path = xstrdup(entry->path);
	int added;

	if (registry->watcher < 0)
		registry->watcher = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	added = inotify_add_watch(registry->watcher, dirname(path), IN_DELETE | IN_ONLYDIR);
	entry->watch = added > 0 ? added : 0;
}

static void take_notice(struct registry *registry, const struct inotify_event *notice)
{
	struct entry *entry;

	TAILQ_FOREACH (entry, &registry->entries, in_order) {
		bool ours = entry->watch == notice->wd;

		if (ours && notice->mask & IN_IGNORED)
			entry->watch = 0;
		else if (notice->mask & IN_Q_OVERFLOW ||
			 (ours && notice->len &&
			  strcmp(strrchr(entry->path, '/') + 1, notice->name) == 0))
			sandbox_notice_end(entry);
	}
}

static void read_notices(struct registry *registry)
{
	_Alignas(struct inotify_event) char notices[NOTICES_SIZE];
	const struct inotify_event *notice;
	ssize_t size;

	while (registry->watcher >= 0 &&
	       (size = read(registry->watcher, notices, sizeof(notices))) > 0)
		for (char *at = notices; at < notices + size; at += sizeof(*notice) + notice->len) {
			notice = (const void *)at;
			take_notice(registry, notice);
		}
}

void watch_for_ends(struct registry *registry)
{
	struct entry *entry;

	read_notices(registry);
	TAILQ_FOREACH (entry, &registry->entries, in_order) {
		if (entry->watch || entry->lifted)
			continue;
		if (entry->attached)
			watch(entry);
		sandbox_notice_end(entry);
	}
}
