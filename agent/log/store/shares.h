/* How much of a stretch of the log each sandbox wrote. */
#pragma once

#include "base/map.h"
#include "event.pb-c.h"

/* All zeroes is an empty count. */
struct shares {
	VEC(Bailiff__Share *) list;
	struct map by_id; /* owns the entries that `list` points to */
	uint64_t bytes;
	bool incomplete, retention;
};

void shares_add(struct shares *shares, const Bailiff__Event *event, size_t size);
/* Adds a segment's stored usage. NULL means that it is unknown, and marks the sum incomplete. */
void shares_merge(struct shares *shares, const Bailiff__SegmentUsage *usage);
/* Sorts the sandboxes, largest first, and drops the host's entry. Add nothing afterwards. */
void shares_rank(struct shares *shares);
/* Returns the stored form, which points into the argument. */
Bailiff__SegmentUsage shares_describe(const struct shares *shares);
void shares_clear(struct shares *shares);

/* "NAME (ID) wrote 97% of the log", or NULL if no sandbox wrote any. The caller frees it. */
char *retention_blame(const Bailiff__Retention *retention);
