/* What is done every second. A sandbox in which nothing happens costs no system call. */
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/inotify.h>

#include "base/clock.h"
#include "base/resident.h"
#include "daemon/log_room.h"
#include "daemon/registry_parts.h"

/* How long a `run` or a `probe` has to read back its records, however small the log must stay. */
#define READ_BACK_MS 5000
#define CROWD 64
/* A sandbox that is over its limit must not go on filling the log with records of its losses. */
#define OVER_LIMIT_LOSS_MS 60000
#define NOTICES_SIZE (16 * (sizeof(struct inotify_event) + NAME_MAX + 1))

/* A cgroup's removal shows only on its parent. Without a watch, the next tick looks again. */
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

void watch_forget(struct entry *entry)
{
	int watched = TAKE_AS(entry->watch, 0);
	const struct entry *other;

	if (!watched)
		return;
	TAILQ_FOREACH (other, &entry->registry->entries, in_order)
		if (other->watch == watched)
			return;
	inotify_rm_watch(entry->registry->watcher, watched);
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
			registry_notice_end(registry, entry);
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

/* What the open segment remembers of a crowd lies all over the heap, and holds on to its pages. */
static void shrink_after_crowd(struct registry *registry)
{
	if (registry->peak < CROWD || registry->count > registry->peak / CROWD ||
	    registry->log_failing)
		return;
	log_rotate(registry->log);
	resident_trim_heap();
	registry->peak = registry->count;
}

static void report_losses(struct entry *entry)
{
	bool limited = entry->over_limit || entry->denials_stopped;
	struct sandbox sandbox;
	struct error err;

	if (limited && monotonic_ms() < entry->next_loss_ms)
		return;
	if (kernel_find_sandbox(entry->registry->kernel, entry->cgroup, &sandbox))
		intake_report_losses(entry, &sandbox, &err);
	if (limited && entry->live->totals.lost)
		entry->next_loss_ms = monotonic_ms() + OVER_LIMIT_LOSS_MS;
}

void registry_tick(struct registry *registry)
{
	uint64_t lost = kernel_lost(registry->kernel), now = time_now_ns();
	struct entry *entry;

	registry->boot_time = time_of_boot_ns();
	log_keep_reserve(registry->log);
	read_notices(registry);
	TAILQ_FOREACH (entry, &registry->entries, in_order) {
		if (!entry->watch && !entry->lifted) {
			if (entry->attached)
				watch(entry);
			registry_notice_end(registry, entry);
		}
		intake_release(entry);
		fold_trim(&entry->fold, now);
		if (!entry->live || entry->lifted)
			continue;
		/* On a full disk, losses are only counted until there is room or an end. */
		if (!registry->log_failing &&
		    (lost != registry->lost_seen || entry->dropped || entry->over_limit))
			report_losses(entry);
		log_room_review(entry);
	}
	if (!registry->log_failing)
		registry->lost_seen = lost;
	registry_seal(registry);
	log_mark(registry->log);
	shrink_after_crowd(registry);
}

void registry_retain(struct registry *registry, struct retention limits)
{
	struct error err;

	limits.grace_ms = READ_BACK_MS;
	if (log_retain(registry->log, &limits, time_now_ns(), &err) < 0 && !registry->log_failing)
		error_print(&err);
}
