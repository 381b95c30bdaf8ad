/* Interleaves an automaton's rows in the cells of bpf/include/table.h. */
#pragma once

#include "policy/compile/automaton.h"

struct layout {
	uint32_t *heads;     /* each state's head cell; 0, which denies, for PLACE_NOWHERE */
	uint32_t *fallbacks; /* the state that most of its bytes lead to */
	bool *borrows;       /* whether it uses its fallback's move on "/" */
	uint32_t end;        /* the first cell that no row can reach */
};

/* Returns -1 if the rows need more than TABLE_CELL_LIMIT cells. Clear `out` either way. */
int pack_plan(const struct automaton *automaton, struct layout *out);
void layout_clear(struct layout *layout);

/* Fills the root and the rows of zeroed `cells`. `outcomes` has each state's first ruling. */
void pack_write(const struct automaton *automaton, const struct layout *layout,
		const uint32_t *outcomes, union cell *cells);
