/* Finds secrets in the arguments of one command line, in one pass over each. */
#pragma once

#include "audit/secret_words.h"

/* All zeroes, to begin a command line. */
struct secret_scan {
	/* Carried from one argument to the next. */
	uint32_t programs;      /* those named so far: sudo, env and the like hide the real one */
	enum option_value next; /* what the option before said of this argument */
	bool setting;           /* the word before was "set" or "config" */
	bool after_word;        /* it was no option */

	struct span text;
	bool cut;        /* the text is the last, so its end may not be the real one */
	bool script;     /* a value ends with its word, and not with the argument */
	char quote;      /* the one that is open where the scan has got to, or NUL */
	bool spaced;     /* it has passed a space */
	bool identified; /* it has passed SQL's IDENTIFIED */
	/* A flag for each byte of the text. NULL until one is set; then the caller's to free. */
	bool *hidden;
};

void secret_scan_argument(struct secret_scan *scan, const char *text, bool last);
void secret_scan_hide(struct secret_scan *scan, const char *start, const char *end);
