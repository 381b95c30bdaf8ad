/* Where a set of NFA nodes goes on each byte. This is the only part that knows UTF-8. */
#pragma once

#include "policy/compile/nfa.h"

/*
 * An item is a node and a phase. A wide edge that meets a lead byte cannot know yet whether a
 * character follows, so it bets both ways: an INSIDE item reaches its node if the need is met, and
 * one that took the byte as a stray goes on, but dies if the need is met.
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
/* Makes the bytes from `first` to `last` stand apart from their neighbours. */
void moves_cut(struct moves *moves, unsigned first, unsigned last);
/* The next byte that may move otherwise than `byte`, or 256. */
unsigned moves_next_cut(const struct moves *moves, unsigned byte);
