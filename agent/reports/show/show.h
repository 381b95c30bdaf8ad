/*
 * This folder describes one sandbox from its records, for `bailiff show` and the console. show.c
 * reads them once, in bounded memory, and hands each to processes.h, which builds the tree, to
 * activity.h, which lists what it reached and changed, and to timeline.h. problems.h says what is
 * wrong with the record. The outcome is JSON, which print.c fits on a screen with tree.h and
 * lines.h.
 */
#pragma once

#include "reports/summary/summary.h"

/* How many entries each list may have, for the command and for a page. */
#define SHOW_LIMIT 10000
#define SHOW_PAGE_LIMIT 1000

struct shown {
	json_t *json;
	struct summary summary; /* its denials are those of the JSON, in the same order */
	bool damaged;           /* or altered; with no such sandbox, the log may once have had it */
};

/*
 * `first_segment` is 0 to search for the name or id, or else has the start record of that id.
 * Returns 1, 0 if there is no such sandbox, or -1.
 */
int show_read(const char *state_dir, const char *name_or_id, uint64_t first_segment, size_t limit,
	      struct shown *out, struct error *err);
void shown_clear(struct shown *shown);
/* The same, as a new object for the console. It may be called from several threads. */
int show_page_json(const char *state_dir, const char *name_or_id, struct log_position first,
		   json_t **out, struct error *err);

/* With 0 rows and 0 columns, nothing is left out to save room. */
struct screen {
	size_t rows, columns;
	bool colour;
};

void show_print(const struct shown *shown, struct screen screen, FILE *out);
