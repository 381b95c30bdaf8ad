/* Turns the JSON's values into text that is safe to print, and lines that fit. Free each result. */
#pragma once

#include "reports/show/show.h"

#define STYLE_PLAIN ""
#define STYLE_ALARM "\033[1;31m"
#define STYLE_BOLD "\033[1m"
#define STYLE_FAINT "\033[2m"

struct printer {
	struct screen screen;
	FILE *out;    /* NULL to count the lines and print nothing */
	size_t lines; /* so far */
	size_t wraps; /* how many further rows a line may take before it is shortened */
	bool cut;     /* a line was shortened */
};

/* The key's exact bytes, escaped. */
char *escaped_value(const json_t *object, const char *key);
/* The words of a list from `first` on, escaped and joined. */
char *escaped_words(const json_t *object, const char *key, size_t first);
/* " (3 times)", or "" for once. */
char *times_text(uint64_t count);
/* Adds to `*text`, which may be NULL. */
void text_append(char **text, const char *format, ...) PRINTF(2);

bool line_fits(const struct printer *printer, const char *text);
/* Prints one line. If it is too wide, its middle gives way, since paths differ at their ends. */
void print_line(struct printer *printer, const char *style, const char *format, ...) PRINTF(3);
