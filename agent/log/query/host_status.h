/* What the latest records say of a host as a whole, for metrics and for `top`. */
#pragma once

#include "bpf/include/table.h"
#include "event/totals.h"
#include "log/query/follow.h"

#define HOST_STATUS_TYPES 7
#define HOST_STATUS_VERDICTS 4

/*
 * Names for the counters. The last type is for unknown types, and the last verdict is for quiet
 * (expected) denials.
 */
extern const char *const host_status_types[HOST_STATUS_TYPES],
	*const host_status_verdicts[HOST_STATUS_VERDICTS];

struct host_status {
	struct follower *follower;
	/* Since the agent's start, or as far back as was read. */
	struct host_status_counts {
		uint64_t operations[HOST_STATUS_TYPES][HOST_STATUS_VERDICTS];
		uint64_t tool_operations[HOST_STATUS_VERDICTS]; /* a part of those */
		uint64_t sandboxes, lost, gaps, failed_probes;
		uint64_t trips[THEN_COUNT][2]; /* enforced, and in audit mode */
		struct request_totals requests;
	} counts;
	uint64_t last_loss, last_gap, last_alarm; /* times, or 0 */
	uint64_t seq, signed_seq;
	bool caught_up;      /* the log's end has been reached at least once */
	struct error fault;  /* its text is empty unless the log cannot be read here */
	struct error damage; /* the last that was passed over */
};

/* Begins in the segment before the newest, so that there is always some history. */
void host_status_init(struct host_status *host_status, const char *state_dir);
void host_status_clear(struct host_status *host_status);
/* Reads and counts the next frame. False at the end, or at an error that stops the reading. */
bool host_status_next(struct host_status *host_status, struct log_item *item);
void host_status_catch_up(struct host_status *host_status);

/* How much of the log's filesystem is free, in bytes. Both are 0 if that is unknown. */
void host_status_disk(const struct host_status *host_status, uint64_t *available, uint64_t *size);
