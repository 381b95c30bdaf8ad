/* Prints the process tree with each denial under its process, choosing what fits in some lines. */
#pragma once

#include "reports/show/lines.h"

struct tree_left_out {
	uint64_t processes, denials; /* the latter counts operations */
	uint64_t actions;            /* of those denials, a bit for each enum action */
};

struct tree_left_out tree_print(const struct shown *shown, size_t lines, struct printer *printer);
