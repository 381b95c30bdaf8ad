#include "daemon/log_room.h"

#include <sys/param.h>

#include "base/clock.h"

#define FREE_SPACE_DIVISOR 4
/* Enough for an ordinary job that begins while the disk is nearly full. */
#define LEAST_LIMIT (256 << 10)
/* A disk is nearly full with less than this part of it free. */
#define NEARLY_FULL_DIVISOR 10
/* The disk is examined each time that a sandbox's denials have grown by this much. */
#define DENIALS_STEP (32 << 10)

/*
 * What must be left of the reserve, in percent, for each use. The last quarter is for end records
 * and for the next agent's start.
 */
#define KEEP_FROM_RUNNING 75
#define KEEP_FROM_READING 50
#define KEEP_FROM_ENDING 25

int log_room_open(struct registry *registry, const char *state_dir, const struct settings *settings,
		  struct error *err)
{
	struct error later;

	if (log_writer_open(state_dir, settings->segment_bytes, &registry->log, err) < 0)
		return -1;
	registry->sandbox_log_limit = settings->sandbox_log_limit;
	/* The command that started this agent cannot wait for the first tick. */
	if (log_room_check(registry, &later) < 0 &&
	    log_retain(registry->log, &settings->retention, time_now_ns(), &later) < 0)
		error_print(&later);
	log_keep_reserve(registry->log);
	return 0;
}

int log_room_check(struct registry *registry, struct error *err)
{
	log_keep_reserve(registry->log);
	return log_check_ready(registry->log, err);
}

/* A limit that follows the free space only rises, so that no neighbour can take it away. */
static bool is_over_limit(struct entry *entry)
{
	const struct registry *registry = entry->registry;
	uint64_t share;

	if (entry->live->allowed_bytes < entry->log_limit)
		return false;
	share = MAX(log_disk_room(registry->log).free / FREE_SPACE_DIVISOR, LEAST_LIMIT);
	entry->log_limit = registry->sandbox_log_limit ? registry->sandbox_log_limit
						       : MAX(entry->log_limit, share);
	return entry->live->allowed_bytes >= entry->log_limit;
}

/*
 * Denials matter most, so they have no limit while there is room. But a flood of them must not take
 * the last of the disk, since no sandbox could start then.
 */
static void review_denials(struct entry *entry)
{
	uint64_t bytes = entry->live->denied_bytes;
	struct disk_room disk = log_disk_room(entry->registry->log);

	entry->denials_reviewed = bytes;
	entry->denials_stopped =
		disk.free < disk.size / NEARLY_FULL_DIVISOR && bytes > MAX(disk.free, LEAST_LIMIT);
}

/*
 * What a sandbox with `on_loss: deny` has done must be recorded, so its limit is the kernel's to
 * apply. Returns whether it is such a sandbox.
 */
static bool limit_in_kernel(const struct entry *entry)
{
	struct sandbox sandbox;
	struct error err;
	bool full;

	if (entry->lifted || !kernel_find_sandbox(entry->registry->kernel, entry->cgroup, &sandbox))
		return entry->final.deny_on_loss;
	full = sandbox.deny_on_loss && entry->over_limit;
	if (full != sandbox.log_full) {
		sandbox.log_full = full;
		if (kernel_configure_sandbox(&sandbox, &err) < 0)
			error_print(&err);
	}
	return sandbox.deny_on_loss;
}

bool log_room_admits(struct entry *entry, const Bailiff__Event *record)
{
	unsigned reserve = log_reserve_percent(entry->registry->log);
	bool fits = reserve > (entry->lifted ? KEEP_FROM_ENDING : KEEP_FROM_RUNNING);

	if (record->verdict == BAILIFF__VERDICT__ALLOWED) {
		entry->over_limit = entry->over_limit || is_over_limit(entry);
		return (fits && !entry->over_limit) || limit_in_kernel(entry);
	}
	if (entry->live->denied_bytes >= entry->denials_reviewed + DENIALS_STEP)
		review_denials(entry);
	/* What was denied did not happen, so even `on_loss: deny` can do with a count of it. */
	if (entry->denials_stopped && record->verdict == BAILIFF__VERDICT__DENIED)
		return false;
	return (fits && !entry->denials_stopped) || limit_in_kernel(entry);
}

bool log_room_may_read(const struct registry *registry)
{
	return log_reserve_percent(registry->log) > KEEP_FROM_READING;
}

void log_room_review(struct entry *entry)
{
	if (entry->denials_stopped || entry->live->denied_bytes < entry->denials_reviewed)
		review_denials(entry);
	/* One with no limit yet may have been stopped in the kernel by the last agent. */
	if (entry->log_limit && !entry->over_limit)
		return;
	entry->over_limit = is_over_limit(entry);
	limit_in_kernel(entry);
}
