/* Where a set of NFA nodes goes on each byte. This is the only part that knows UTF-8. */
#pragma once

#include "policy/compile/nfa.h"

/*
 * An item is an NFA node and a phase of UTF-8 decoding. When a wide edge (one that takes a whole
 * character) meets a lead byte, it cannot know yet whether a valid character follows, so it tries
 * both. An INSIDE item reaches its node if the continuation bytes come. The other item treats the
 * byte as a stray and goes on, but is dropped if they do come.
 */
#define INSIDE 8u
#define ITEM(node, phase) ((node) << 4 | (phase))
#define ITEM_NODE(item) ((item) >> 4)
#define ITEM_PHASE(item) ((item)&15)
#define ITEM_NEED(item) ((item)&7)

struct move {
	uint32_t item;
	uint8_t first, last;
};

struct moves {
	struct move *items;
	size_t count, capacity;
	uint64_t cuts[5]; /* a bit for each byte at which the moves may change, and for 256 */
};

/* Replaces `moves` with those of the items. */
void moves_find(struct moves *moves, const struct nfa *nfa, const uint32_t *items, size_t count);
/* Marks `first` to `last` as a range of bytes that may move differently from its neighbours. */
void moves_cut(struct moves *moves, unsigned first, unsigned last);
/* Returns the next byte that may move differently from `byte`, or 256. */
unsigned moves_next_cut(const struct moves *moves, unsigned byte);
