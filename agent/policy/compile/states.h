/* The states of a deterministic automaton: a row of moves and an outcome for each. */
#pragma once

#include "policy/compile/nfa.h"

/* Building fails at any of these limits. Steps are counted, not timed, so that all hosts agree. */
#define AUTOMATON_STATE_LIMIT 1400000
#define AUTOMATON_WORD_LIMIT 20000000
#define AUTOMATON_STEP_LIMIT 100000000

/* The kind of input that has been read so far. */
enum place {
	PLACE_SOCKETS, /* nothing yet, and a socket key follows */
	PLACE_KEY,
	PLACE_PATHS, /* nothing yet, and a path follows */
	PLACE_FILE,
	PLACE_DIRECTORY,
	PLACE_NOWHERE, /* a path with an empty component */
};

static inline bool place_is_path(enum place place)
{
	return place == PLACE_FILE || place == PLACE_DIRECTORY;
}

/* A row is a run of spans, which cover the bytes in order. Neighbours lead to different states. */
#define SPAN(state, last) ((uint32_t)(state) << 8 | (last))
#define SPAN_STATE(span) ((span) >> 8)
#define SPAN_LAST(span) ((span)&0xff)

struct state {
	uint32_t row;     /* the index of its first span */
	uint32_t outcome; /* an id in the automaton's `scores` */
	uint16_t length;
	uint8_t place;
	bool shared; /* past a handover, so its outcome must be combined with its base's */
};

/* The identity of a state: the ids of its earned scores and of its set of NFA nodes. */
struct state_key {
	uint32_t earned : 31, shared : 1;
	uint32_t set;
};

struct automaton {
	VEC(struct state) states;
	struct words spans;
	struct interner scores;
	struct interner sets; /* each is an enum place, then NFA items in order */
	VEC(struct state_key) keys;
	uint32_t paths, sockets;
};
