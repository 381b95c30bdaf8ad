/* What the latest records say of a host as a whole, for metrics and for `top`. */
#pragma once

#include "log/query/follow.h"

#define PULSE_TYPES 6
#define PULSE_VERDICTS 4

/*
 * Names for the counters. The last type is for unknown types, and the last verdict is for quiet
 * (expected) denials.
 */
extern const char *const pulse_types[PULSE_TYPES], *const pulse_verdicts[PULSE_VERDICTS];

struct pulse {
	struct follower *follower;
	/* Since the agent's start, or as far back as was read. */
	struct pulse_counts {
		uint64_t operations[PULSE_TYPES][PULSE_VERDICTS];
		uint64_t sandboxes, lost, gaps;
	} counts;
	uint64_t last_loss, last_gap, last_alarm; /* times, or 0 */
	uint64_t seq, signed_seq;
	bool caught_up;     /* the log's end has been reached at least once */
	struct error fault; /* its text is empty unless the log cannot be read here */
};

/* Begins in the segment before the newest, so that there is always some history. */
void pulse_init(struct pulse *pulse, const char *state_dir);
void pulse_clear(struct pulse *pulse);
/* Reads and counts the next frame. False at the end, or at an error that stops the reading. */
bool pulse_next(struct pulse *pulse, struct log_item *item);
void pulse_catch_up(struct pulse *pulse);

/* How much of the log's filesystem is free, in bytes. Both are 0 if that is unknown. */
void pulse_disk(const struct pulse *pulse, uint64_t *available, uint64_t *size);
