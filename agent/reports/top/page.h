/* Lines of text cut to a terminal's columns. It relies on setlocale() having been called. */
#pragma once

#include <stdint.h>

#include "base/memory.h"

enum style {
	STYLE_PLAIN,
	STYLE_FAINT,
	STYLE_HEADING,
	STYLE_SELECTED,
	STYLE_DENIED,
	STYLE_WARNING,
	STYLE_ALARM,
	STYLE_COUNT,
};

struct line {
	char *text; /* escaped, and no wider than the page */
	enum style style;
	int width;
};

/* To make an empty page, set `width` and zero the rest. */
struct page {
	int width;
	VEC(struct line) lines;
};

enum fit {
	FIT_LEFT,
	FIT_RIGHT,
	FIT_TAIL, /* aligned left, and cut at the start if too long */
};

void page_clear(struct page *page);
void page_line(struct page *page, enum style style);
/* These two append to the page's last line. A cell is followed by a space. */
void page_text(struct page *page, const char *format, ...) PRINTF(2);
void page_cell(struct page *page, int width, enum fit fit, const char *format, ...) PRINTF(4);
/* Adds a cell with a bar for each value, scaled to the highest. */
void page_sparkline(struct page *page, const uint64_t *values, int count);
