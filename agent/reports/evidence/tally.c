#include "reports/evidence/tally.h"

#include <string.h>

#define CELL_BYTES 400
#define CUT "\xe2\x80\xa6"
#define FIRST_WIDTH_NS 1000000

static char *cut_cell(const char *text)
{
	size_t length = strlen(text);

	/* Cut from the middle, since the end of a path says the most. */
	if (length <= CELL_BYTES)
		return xstrdup(text);
	return xasprintf("%.*s" CUT "%s", CELL_BYTES / 2, text, text + length - CELL_BYTES / 2);
}

void table_add(struct table *table, uint64_t count, uint64_t seq, const char *const *cells)
{
	struct row row = { .count = count, .seq = seq };
	AUTO_FREE char *key = NULL;
	size_t size = 0;
	const size_t *known;

	for (size_t i = 0; cells[i]; i++) {
		size_t length = strlen(cells[i]) + 1;

		key = xreallocarray(key, size + length, 1);
		memcpy(key + size, cells[i], length);
		size += length;
	}
	known = map_find(&table->index, key, size);
	if (known && table->rows.count) {
		struct row *found = &table->rows.items[*known];

		found->seq = found->count ? found->seq : seq;
		found->count += count;
	} else if (table->rows.count == table->limit) {
		table->omitted++;
	} else {
		for (size_t i = 0; cells[i] && i < CELL_LIMIT; i++)
			row.cells[i] = cut_cell(cells[i]);
		*(size_t *)map_add(&table->index, key, size, sizeof(size_t)) = table->rows.count;
		VEC_PUSH(&table->rows, row);
	}
}

void table_clear(struct table *table)
{
	VEC_EACH (row, &table->rows)
		for (size_t i = 0; i < CELL_LIMIT; i++)
			free(row->cells[i]);
	free(table->rows.items);
	map_clear(&table->index);
}

static void widen(struct timeline *timeline)
{
	for (int series = 0; series < SERIES_COUNT; series++) {
		uint64_t *buckets = timeline->buckets[series];

		for (size_t i = 0; i < BUCKET_COUNT; i++)
			buckets[i] = i < BUCKET_COUNT / 2 ? buckets[2 * i] + buckets[2 * i + 1] : 0;
	}
	timeline->width *= 2;
}

void timeline_add(struct timeline *timeline, uint64_t time, enum series series, uint64_t count)
{
	uint64_t bucket;

	if (!timeline->width) {
		timeline->first = timeline->last = time;
		timeline->width = FIRST_WIDTH_NS;
	}
	/* A record can be earlier than the first one, since the clock can be set back. */
	time = time < timeline->first ? timeline->first : time;
	timeline->last = time > timeline->last ? time : timeline->last;
	for (bucket = (time - timeline->first) / timeline->width; bucket >= BUCKET_COUNT;
	     bucket /= 2)
		widen(timeline);
	timeline->buckets[series][bucket] += count;
}
