/* A run as the tables `runs`, `starts` and `words` hold it. */
#pragma once

#include "base/json_values.h"
#include "event.pb-c.h"
#include "log/files.h"
#include "reports/index/database.h"
#include "reports/index/tables.h"

/* The words for how a run came out, then NULL. */
extern const char *const run_outcomes[];

struct run_row {
	uint64_t id, log;
	Bailiff__Event *start; /* with only the fields that a list shows, and the variables */
	bool truncated;        /* the command is cut short */
	struct log_position first;
	uint64_t last_segment, last_time, sandbox_seq;
	Bailiff__Totals totals; /* without the hits */
	unsigned flaws;
	bool ended;
	char *cause; /* NULL without an end record */
	int32_t status;
	uint32_t trait_bytes[TRAIT_KINDS];
};

bool run_row_load(struct db *db, uint64_t id, struct run_row *out);
/* Stores a start record, or one with more labels. It gives a new run its id. */
void run_row_set_start(struct db *db, struct run_row *row, const Bailiff__Event *record);
/* Stores the rest. */
void run_row_save(struct db *db, const struct run_row *row);
void run_row_clear(struct run_row *row);
/* Deletes the runs that lay before this segment, and marks those that began there. */
void run_rows_drop(struct db *db, uint64_t log, uint64_t first_segment);

/* A new object. Its `denial` is the first whose target holds `target`, which may be NULL. */
json_t *run_json(struct db *db, uint64_t id, const char *target);
/* Sets `key` to a column's text. */
void json_set_column(json_t *object, const char *key, sqlite3_stmt *rows, int column);
