/* When a sandbox did what: counts in equal steps of time, and the moments worth a line. */
#pragma once

#include <sys/types.h>

#include "base/json.h"
#include "event.pb-c.h"

#define TIMELINE_STEPS 120

/* Each has room of its own, so that a flood of one kind hides no other. */
enum moment {
	MOMENT_OWN, /* a record of bailiff's own: the start, a trip, a loss */
	MOMENT_DENIAL,
	MOMENT_NOTABLE,
	MOMENT_ROUTINE,
	MOMENT_KINDS,
};

/* All zeroes is an empty one. */
struct timeline {
	uint64_t from;
	unsigned doublings; /* of a step, which starts as a millisecond */
	size_t steps;
	uint64_t counts[3][TIMELINE_STEPS];
	json_t *moments;
	size_t marked[MOMENT_KINDS];
	uint64_t left_out;
};

void timeline_count(struct timeline *timeline, const Bailiff__Event *event);
/* `process` is 0 and `denial` is -1 for none. */
void timeline_mark(struct timeline *timeline, enum moment kind, const Bailiff__Event *event,
		   uint64_t process, ssize_t denial);
json_t *timeline_json(const struct timeline *timeline);
