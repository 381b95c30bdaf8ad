/* How much of a stretch of the log each sandbox wrote. */
#pragma once

#include "base/json.h"
#include "event.pb-c.h"

/* All zeroes is an empty one. */
struct shares {
	VEC(Bailiff__Share *) list;
	json_t *places; /* from id to position in the list */
	uint64_t bytes;
	bool incomplete, retention;
};

/* `place`, which may be NULL, saves the next call for the same sandbox a search. */
void shares_add(struct shares *shares, const Bailiff__Event *event, size_t size, size_t *place);
/* NULL stands for a segment of which nothing is known. */
void shares_merge(struct shares *shares, const Bailiff__SegmentUsage *usage);
/* Puts the largest first, and leaves out the host's own. Nothing can be added afterwards. */
void shares_rank(struct shares *shares);
/* Points into `shares`. */
Bailiff__SegmentUsage shares_describe(const struct shares *shares);
void shares_clear(struct shares *shares);

/* "NAME (ID) wrote 97% of the log", or NULL if no sandbox wrote any. The caller frees it. */
char *retention_blame(const Bailiff__Retention *retention);
