#include "policy/compile/moves.h"

#include <string.h>

/* The continuation bytes that a partly read UTF-8 character still needs. */
enum need {
	NEED_NOTHING,
	NEED_ONE,
	NEED_TWO,
	NEED_THREE,
	NEED_TWO_AFTER_E0,
	NEED_TWO_AFTER_ED,
	NEED_THREE_AFTER_F0,
	NEED_THREE_AFTER_F4,
};

static const struct {
	uint8_t first, last;
	enum need then;
} NEEDS[] = {
	[NEED_ONE] = { 0x80, 0xbf, NEED_NOTHING },
	[NEED_TWO] = { 0x80, 0xbf, NEED_ONE },
	[NEED_THREE] = { 0x80, 0xbf, NEED_TWO },
	[NEED_TWO_AFTER_E0] = { 0xa0, 0xbf, NEED_ONE },
	[NEED_TWO_AFTER_ED] = { 0x80, 0x9f, NEED_ONE },
	[NEED_THREE_AFTER_F0] = { 0x90, 0xbf, NEED_TWO },
	[NEED_THREE_AFTER_F4] = { 0x80, 0x8f, NEED_TWO },
};

static const struct lead {
	uint8_t first, last;
	enum need need;
} LEADS[] = {
	{ 0xc2, 0xdf, NEED_ONE },   { 0xe0, 0xe0, NEED_TWO_AFTER_E0 },
	{ 0xe1, 0xec, NEED_TWO },   { 0xed, 0xed, NEED_TWO_AFTER_ED },
	{ 0xee, 0xef, NEED_TWO },   { 0xf0, 0xf0, NEED_THREE_AFTER_F0 },
	{ 0xf1, 0xf3, NEED_THREE }, { 0xf4, 0xf4, NEED_THREE_AFTER_F4 },
};

void moves_cut(struct moves *moves, unsigned first, unsigned last)
{
	moves->cuts[first / 64] |= 1ull << first % 64;
	moves->cuts[(last + 1) / 64] |= 1ull << (last + 1) % 64;
}

unsigned moves_next_cut(const struct moves *moves, unsigned byte)
{
	unsigned word = ++byte / 64;
	uint64_t bits = moves->cuts[word] & ~0ull << byte % 64;

	while (!bits)
		bits = moves->cuts[++word];
	return 64 * word + __builtin_ctzll(bits);
}

static void add_move(struct moves *moves, unsigned first, unsigned last, uint32_t item)
{
	if (first > last)
		return;
	VEC_PUSH(moves, (struct move){ item, first, last });
	moves_cut(moves, first, last);
}

/* Adds moves on a range of bytes. With a `need`, omits those that would complete a character. */
static void add_range(struct moves *moves, unsigned first, unsigned last, uint32_t to,
		      enum need need)
{
	unsigned low = NEEDS[need].first, high = NEEDS[need].last;

	if (!need || last < low || first > high) {
		add_move(moves, first, last, ITEM(to, 0));
		return;
	}
	add_move(moves, first, low - 1, ITEM(to, 0));
	add_move(moves, high + 1, last, ITEM(to, 0));
	if (NEEDS[need].then)
		add_move(moves, first > low ? first : low, last < high ? last : high,
			 ITEM(to, NEEDS[need].then));
}

static void add_wide(struct moves *moves, uint32_t to, enum need need)
{
	add_range(moves, 0x80, LEADS[0].first - 1, to, need);
	for (const struct lead *lead = LEADS; lead < LEADS + COUNT(LEADS); lead++) {
		add_move(moves, lead->first, lead->last, ITEM(to, lead->need));
		add_move(moves, lead->first, lead->last, ITEM(to, lead->need | INSIDE));
	}
	add_move(moves, LEADS[COUNT(LEADS) - 1].last + 1, 0xff, ITEM(to, 0));
}

static void add_item(struct moves *moves, const struct nfa *nfa, uint32_t item)
{
	const struct edge *edges = nfa->edges.items;
	enum need need = ITEM_NEED(item), then = NEEDS[need].then;

	if (item & INSIDE) {
		add_move(moves, NEEDS[need].first, NEEDS[need].last,
			 ITEM(ITEM_NODE(item), then ? then | INSIDE : 0));
		return;
	}
	for (uint32_t i = nfa->nodes.items[ITEM_NODE(item)].edges; i; i = edges[i].next) {
		if (edges[i].wide)
			add_wide(moves, edges[i].to, need);
		else
			add_range(moves, edges[i].first, edges[i].last, edges[i].to, need);
	}
}

void moves_find(struct moves *moves, const struct nfa *nfa, const uint32_t *items, size_t count)
{
	moves->count = 0;
	memset(moves->cuts, 0, sizeof(moves->cuts));
	moves_cut(moves, 0, 0xff);
	for (size_t i = 0; i < count; i++)
		add_item(moves, nfa, items[i]);
}
