/* Lays the board out, for a screen or for one snapshot. */
#pragma once

#include "base/json.h"
#include "reports/top/board.h"
#include "reports/top/page.h"

enum order {
	ORDER_DENIED,
	ORDER_ALLOWED,
	ORDER_CPU,
	ORDER_MEMORY,
	ORDER_AGE,
	ORDER_NAME,
	ORDER_COUNT,
};

extern const char *const order_names[ORDER_COUNT];

struct view {
	enum order order;
	bool reversed;
	char filter[128]; /* a part of a name, id, policy, mode or label */
	bool typing;      /* keys go to the filter */
	/* The selected sandbox's id. While it is empty, the selection stays on the first row. */
	char selected[128];
};

/* Rows to show, in order. */
struct rows {
	const struct row **items;
	size_t count, capacity;
};

/* Returns the filtered and sorted rows. The caller frees `items`. */
struct rows view_rows(const struct view *view, const struct board *board);
bool view_admits(const struct view *view, const struct row *row);
/* The index of the selected row, or 0. */
size_t view_selection(const struct view *view, const struct rows *rows);

/* Fills an empty page. A `height` of 0 is a snapshot, which takes the lines that it needs. */
void view_draw(const struct view *view, const struct board *board, int height, struct page *page);
json_t *view_json(const struct view *view, const struct board *board);
/* Takes over the terminal until the user leaves. */
int view_run(struct view *view, struct board *board, struct error *err);
