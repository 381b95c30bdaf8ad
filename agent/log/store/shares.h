/* How much of a stretch of the log each sandbox wrote. */
#pragma once

#include "base/map.h"
#include "event.pb-c.h"

/* All zeroes is an empty one. */
struct shares {
	VEC(Bailiff__Share *) list;
	struct map by_id; /* which owns what the list points to */
	uint64_t bytes;
	bool incomplete, retention;
};

void shares_add(struct shares *shares, const Bailiff__Event *event, size_t size);
/* NULL stands for a segment of which nothing is known. */
void shares_merge(struct shares *shares, const Bailiff__SegmentUsage *usage);
/* Puts the largest first, and leaves out the host's own. Nothing can be added afterwards. */
void shares_rank(struct shares *shares);
/* Points into `shares`. */
Bailiff__SegmentUsage shares_describe(const struct shares *shares);
void shares_clear(struct shares *shares);

/* "NAME (ID) wrote 97% of the log", or NULL if no sandbox wrote any. The caller frees it. */
char *retention_blame(const Bailiff__Retention *retention);
