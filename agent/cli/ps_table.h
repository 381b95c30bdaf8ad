/* The table of `ps --all`. Its rows are gathered first, since they decide the columns' widths. */
#pragma once

#include "base/json.h"

/* Set `shows_denial`, and the rest to zero. */
struct ps_table {
	bool shows_denial;    /* in place of the command */
	struct strings cells; /* row by row */
};

/* `run` is as the index gives it. */
void ps_table_add(struct ps_table *table, const json_t *run);
void ps_table_print(const struct ps_table *table);
