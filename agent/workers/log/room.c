#include "workers/log/room.h"

#include <sys/param.h>

#include "base/clock.h"
#include "workers/worker.h"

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

int room_open_log(struct recorder *recorder, struct state_access *state_access, struct error *err)
{
	const struct settings *settings = recorder->settings;
	struct error later;

	if (log_writer_open(state_access, settings->segment_bytes, &recorder->log, err) < 0)
		return -1;
	/* The command that started this agent cannot wait for the first tick. */
	if (room_check(recorder, &later) < 0 &&
	    log_retain(recorder->log, &settings->retention, time_now_ns(), &later) < 0)
		error_print(&later);
	log_keep_reserve(recorder->log);
	return 0;
}

int room_check(struct recorder *recorder, struct error *err)
{
	log_keep_reserve(recorder->log);
	return log_check_ready(recorder->log, err);
}

/* A limit that follows the free space only rises, so that no neighbour can take it away. */
static bool is_over_limit(struct tracked *sandbox)
{
	const struct recorder *recorder = sandbox->recorder;
	uint64_t share;

	if (sandbox->live->allowed_bytes < sandbox->log_limit)
		return false;
	share = MAX(log_disk_room(recorder->log).free / FREE_SPACE_DIVISOR, LEAST_LIMIT);
	sandbox->log_limit = recorder->settings->sandbox_log_limit
				     ? recorder->settings->sandbox_log_limit
				     : MAX(sandbox->log_limit, share);
	return sandbox->live->allowed_bytes >= sandbox->log_limit;
}

/*
 * Denials matter most, so they have no limit while there is room. But a flood of them must not take
 * the last of the disk, since no sandbox could start then.
 */
static void review_denials(struct tracked *sandbox)
{
	uint64_t bytes = sandbox->live->denied_bytes;
	struct disk_room disk = log_disk_room(sandbox->recorder->log);

	sandbox->denials_reviewed = bytes;
	sandbox->denials_stopped =
		disk.free < disk.size / NEARLY_FULL_DIVISOR && bytes > MAX(disk.free, LEAST_LIMIT);
}

/*
 * What a sandbox with `on_loss: deny` has done must be recorded, so its limit is the kernel's to
 * apply. Returns whether it is such a sandbox.
 */
static bool limit_in_kernel(struct tracked *sandbox)
{
	Bailiff__WorkerRequest request = BAILIFF__WORKER_REQUEST__INIT;
	Bailiff__Flag full = BAILIFF__FLAG__INIT;
	struct error err;

	if (sandbox->lifted || !sandbox->deny_on_loss || sandbox->told_full == sandbox->over_limit)
		return sandbox->deny_on_loss;
	full.cgroup = sandbox->cgroup;
	full.set = sandbox->told_full = sandbox->over_limit;
	request.kind_case = BAILIFF__WORKER_REQUEST__KIND_SET_FULL;
	request.set_full = &full;
	if (worker_ask(&request, NULL, NULL, &err) < 0)
		error_print(&err);
	return true;
}

bool room_admits(struct tracked *sandbox, const Bailiff__Event *record)
{
	unsigned reserve = log_reserve_percent(sandbox->recorder->log);
	bool fits = reserve > (sandbox->lifted ? KEEP_FROM_ENDING : KEEP_FROM_RUNNING);

	if (record->verdict == BAILIFF__VERDICT__ALLOWED) {
		sandbox->over_limit = sandbox->over_limit || is_over_limit(sandbox);
		return (fits && !sandbox->over_limit) || limit_in_kernel(sandbox);
	}
	if (sandbox->live->denied_bytes >= sandbox->denials_reviewed + DENIALS_STEP)
		review_denials(sandbox);
	/* What was denied did not happen, so even `on_loss: deny` can do with a count of it. */
	if (sandbox->denials_stopped && record->verdict == BAILIFF__VERDICT__DENIED)
		return false;
	return (fits && !sandbox->denials_stopped) || limit_in_kernel(sandbox);
}

bool room_may_read(const struct recorder *recorder)
{
	return log_reserve_percent(recorder->log) > KEEP_FROM_READING;
}

void room_review(struct tracked *sandbox)
{
	if (sandbox->denials_stopped || sandbox->live->denied_bytes < sandbox->denials_reviewed)
		review_denials(sandbox);
	/* One with no limit yet may have been stopped in the kernel by the last worker. */
	if (sandbox->log_limit && !sandbox->over_limit)
		return;
	sandbox->over_limit = is_over_limit(sandbox);
	limit_in_kernel(sandbox);
}
