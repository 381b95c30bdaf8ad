/*
 * The rules as one nondeterministic automaton over bytes. Rules that start alike share nodes, so a
 * node stands for a prefix, and each builder returns the node for a longer one.
 *
 * A path pattern is built as the directory that it names, final "/" included. A file is judged by
 * the marks that one more "/" would reach.
 */
#pragma once

#include "policy/compile/intern.h"
#include "policy/compile/scores.h"
#include "policy/pattern.h"

#define NFA_NODE_LIMIT (3u << 19)

enum mark {
	MARK_NONE,
	MARK_COVER, /* this, and whatever continues it */
	MARK_EXACT, /* only this directory or key */
	MARK_FILE,  /* only the file of this name */
};

/* Rules with equal excepts are a group, whose nodes are its own so that it can be dropped alone. */
enum role {
	ROLE_SHARED,
	ROLE_TARGET,
	ROLE_EXCEPT,
};

struct node {
	struct scores scores;  /* the best that any mark from here on offers */
	uint32_t edges, jumps; /* lists of edges, or 0; a jump takes no byte */
	uint16_t rule;         /* the rule that added it */
	uint16_t group;        /* its group's first rule, or 0; a group's nodes are contiguous */
	uint8_t role : 2, mark : 2;
	uint8_t tail : 2; /* for a "*" that ends targets, the one mark that it leads to */
	bool floats : 1;  /* lies at or past a loop that takes every byte, as "**" makes */
};

struct edge {
	uint32_t next, to;
	uint8_t first, last;
	bool wide; /* takes a whole character, where the byte starts one */
};

struct nfa {
	VEC(struct node) nodes;
	VEC(struct edge) edges;
	uint32_t paths, sockets; /* where to start */

	/* What the builders are adding. */
	uint16_t rule, group;
	struct scores scores; /* for excepts, the best of their group */
	enum role role;
	const struct token *last; /* of the pattern, with the mark for a "*" before it */
	enum mark tail;

	struct interner prefixes;
	struct words prefix_nodes;
	uint32_t held; /* the latest MARK_COVER node with ROLE_TARGET */
};

void nfa_init(struct nfa *nfa);
void nfa_clear(struct nfa *nfa);

uint32_t nfa_node(struct nfa *nfa);
void nfa_jump(struct nfa *nfa, uint32_t from, uint32_t to);

/* Where a target or an except begins: `anchor` itself, unless the rule keeps its own nodes. */
uint32_t nfa_begin(struct nfa *nfa, uint32_t anchor);
uint32_t nfa_range(struct nfa *nfa, uint32_t from, uint8_t first, uint8_t last);
uint32_t nfa_any_bytes(struct nfa *nfa, uint32_t from);
/* One label of a name's key or, with `many`, one or more. */
uint32_t nfa_labels(struct nfa *nfa, uint32_t from, bool many);
/* Adds a path pattern that ends in `mark`. */
void nfa_pattern(struct nfa *nfa, uint32_t from, const struct tokens *tokens, enum mark mark);
void nfa_mark(struct nfa *nfa, uint32_t at, enum mark mark);

/* Carries the marks' scores back along the edges, and `floats` forward. Add nothing afterwards. */
void nfa_finish(struct nfa *nfa);
