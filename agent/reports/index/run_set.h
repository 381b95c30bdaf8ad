/* A set of runs, with a bit for each id. SQLite would make a tree, which takes far longer. */
#pragma once

#include "reports/index/database.h"

/* Free `bits` when done. */
struct run_set {
	uint8_t *bits;
	size_t size;
};

/* An empty one, with room for every run that there is. */
static inline struct run_set run_set_new(struct db *db)
{
	uint64_t last = db_run_with(db, "SELECT max(id) FROM runs", NULL);
	size_t size = MIN(last, UINT32_MAX) / 8 + 1;

	return (struct run_set){ xcalloc(size, 1), size };
}

static inline bool run_set_has(const struct run_set *set, uint64_t run)
{
	return run / 8 < set->size && set->bits[run / 8] & 1u << run % 8;
}

static inline void run_set_add(struct run_set *set, uint64_t run)
{
	if (run / 8 < set->size)
		set->bits[run / 8] |= 1u << run % 8;
}

/* Adds the first column of each row. */
static inline void run_set_add_rows(struct run_set *set, struct db *db, sqlite3_stmt *rows)
{
	while (db_next(db, rows))
		run_set_add(set, column_number(rows, 0));
}

/* Keeps only what `other` has too, and frees that. A set with no `bits` has every run. */
static inline void run_set_narrow(struct run_set *set, struct run_set other)
{
	for (size_t at = 0; at < MIN(set->size, other.size); at++)
		other.bits[at] &= set->bits[at];
	free(TAKE_AS(*set, other).bits);
}
