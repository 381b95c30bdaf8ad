/* A summary of a segment, stored in the next one's header so that readers can skip the segment. */
#pragma once

#include "base/memory.h"
#include "event.pb-c.h"

/* All zeroes is the index of an empty segment. */
struct segment_index {
	struct strings started;
	bool incomplete;
	uint64_t latest;
};

void segment_index_add(struct segment_index *index, const Bailiff__Event *event);
/* Returns the stored form, which points into `index`. */
Bailiff__SegmentIndex segment_index_describe(const struct segment_index *index);
void segment_index_clear(struct segment_index *index);

/* Whether this is a sandbox's first record. A reload has a `start` too. */
bool event_starts_sandbox(const Bailiff__Event *event);
