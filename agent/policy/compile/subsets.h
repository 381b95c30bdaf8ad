/*
 * Sets of NFA nodes, and where each leads, whatever has been earned on the way to it. A rule for
 * any depth puts the same sets beneath every other rule, so each is worked out only once.
 */
#pragma once

#include "policy/compile/moves.h"
#include "policy/compile/states.h"

/* A set, and the scores of the rules that came to cover everything on the way into it. */
struct arrival {
	uint32_t set, gain;
};

/* The bytes after the last hop's, up to `last`. */
struct hop {
	struct arrival to;
	uint8_t last;
};

/* What has been asked about a set before: its first hop, and its offers for two marks. */
struct known_set {
	uint32_t hops, exact, file;
};

/* Set `nfa` and `automaton`, whose `sets` and `scores` it adds to, and leave the rest zero. */
struct subsets {
	const struct nfa *nfa;
	struct automaton *automaton;
	uint64_t steps;
	VEC(struct hop) hops;
	VEC(struct known_set) known;

	struct moves moves;
	struct words reached, common, set;
	struct visit *visits;
	uint32_t round, tails;
};

void subsets_clear(struct subsets *subsets);
bool subsets_within_limits(const struct subsets *subsets);

struct arrival subsets_start(struct subsets *subsets, uint32_t node, enum place place);
/* The index of the set's first hop, or -1 past a limit. Its last hop ends at byte 255. */
int64_t subsets_hops(struct subsets *subsets, uint32_t set);
/* The set without the nodes that can no longer beat `earned`. */
uint32_t subsets_prune(struct subsets *subsets, uint32_t set, const struct scores *earned);
/* Whether the set is a path's, and every node in it floats. */
bool subsets_floats(const struct subsets *subsets, uint32_t set);
/* The scores that the set gives to input that ends in it, where MARK_COVER and `mark` count. */
uint32_t subsets_offer(struct subsets *subsets, uint32_t set, enum mark mark);
