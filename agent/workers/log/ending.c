#include "workers/log/ending.h"

#include "base/clock.h"
#include "event/actions.h"
#include "event/totals.h"
#include "workers/log/intake.h"

/* How long to wait for an event that is stuck in the ring behind another task's unfinished one. */
#define STRAGGLER_WAIT_MS 5000

/*
 * The kernel counts every event that it produces. Any that are neither stored nor reported lost by
 * now were lost in a crash, so record that. Returns 1 while more may still arrive.
 */
static int settle_account(struct tracked *sandbox, struct error *err)
{
	struct recorder *recorder = sandbox->recorder;
	const Bailiff__Totals *totals = &sandbox->live->totals;
	const Bailiff__FinalCounts *final = &sandbox->final;
	bool stranded = recorder->failing && totals_operations(totals) < final->produced &&
			!intake_read_into_reserve(recorder);
	uint64_t missing;

	recorder_release(sandbox);
	if (!final->known)
		return recorder_append_loss(
			sandbox, ACTION_LOSS_UNKNOWN, 0,
			"the host went down, or the programs were removed, before the "
			"sandbox's end was recorded",
			err);
	if (recorder_report_losses(sandbox, final->lost, err) < 0)
		return -1;
	if (totals_operations(totals) >= final->produced)
		return 0;
	missing = final->produced - totals_operations(totals);
	if (stranded)
		return recorder_append_loss(sandbox, ACTION_LOSS_LOST, missing,
					    "the log's disk was full", err);
	if (recorder->read_until < final->time ||
	    monotonic_ms() - sandbox->ending_since_ms < STRAGGLER_WAIT_MS)
		return 1;
	return recorder_append_loss(sandbox, ACTION_LOSS_LOST, missing,
				    "an agent or a worker stopped before it had stored them", err);
}

int ending_append(struct tracked *sandbox, Bailiff__SandboxEnd *end, struct error *err)
{
	struct recorder *recorder = sandbox->recorder;
	Bailiff__Event event = BAILIFF__EVENT__INIT;
	int result;

	if (!sandbox->ending_since_ms)
		sandbox->ending_since_ms = monotonic_ms();
	intake_read(recorder);
	if (recorder->failing && log_flush(recorder->log, err) < 0) {
		sandbox->ending_since_ms = 0;
		return -1;
	}
	result = settle_account(sandbox, err);
	if (result)
		return result;
	event_set_action(&event, ACTION_SANDBOX_END);
	event.sandbox_id = sandbox->id;
	event.end = end;
	return log_append(recorder->log, &event, err);
}
