/* The report's tables and chart, which take the same memory however many records go into them. */
#pragma once

#include <stdint.h>

#include "base/map.h"

#define CELL_LIMIT 8

struct row {
	char *cells[CELL_LIMIT]; /* raw bytes, cut to a length that can be shown */
	uint64_t count, seq;     /* the sum, and the first record */
};

struct table {
	size_t limit;
	VEC(struct row) rows;
	struct map index; /* from a row's cells to its position */
	uint64_t omitted; /* additions dropped because the table was full */
};

/* Adds to the row that has these cells, or makes it. */
void table_add(struct table *table, uint64_t count, uint64_t seq, const char *const *cells);
#define TALLY(table, count, seq, ...)                                                              \
	table_add(table, count, seq, (const char *const[]){ __VA_ARGS__, NULL })
void table_clear(struct table *table);

enum series {
	SERIES_ALLOWED,
	SERIES_DENIED,
	SERIES_WOULD_DENY,
	SERIES_PROBE,
	SERIES_LOST,
	SERIES_COUNT,
};

#define BUCKET_COUNT 128

/* All zeroes is an empty timeline. The buckets double in width whenever time outgrows them. */
struct timeline {
	uint64_t first, last, width;
	uint64_t buckets[SERIES_COUNT][BUCKET_COUNT];
};

void timeline_add(struct timeline *timeline, uint64_t time, enum series series, uint64_t count);
