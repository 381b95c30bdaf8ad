/* What the writer notes of a segment for the next one's header, so that readers can pass it by. */
#pragma once

#include "base/memory.h"
#include "event.pb-c.h"

/* All zeroes is that of an empty segment. */
struct segment_index {
	struct strings started;
	bool incomplete;
	uint64_t latest;
};

void segment_index_add(struct segment_index *index, const Bailiff__Event *event);
/* Points into `index`. */
Bailiff__SegmentIndex segment_index_describe(const struct segment_index *index);
void segment_index_clear(struct segment_index *index);

/* Whether this is a sandbox's first record. A reload has a `start` too. */
bool event_starts_sandbox(const Bailiff__Event *event);
