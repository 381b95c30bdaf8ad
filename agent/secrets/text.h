/* Small steps over an argument's text, for the files that look for secrets in it. */
#pragma once

#include <ctype.h>
#include <string.h>

#include "secrets/words.h"

#define SPACES " \t\r\n"
#define QUOTES "\"'"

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

void secret_scan_hide(struct secret_scan *scan, const char *start, const char *end);

static inline bool is_one_of(char c, const char *set)
{
	return c && strchr(set, c);
}

static inline bool is_quote(char c)
{
	return c == '"' || c == '\'';
}

static inline bool in_name(char c)
{
	return isalnum((unsigned char)c) || c == '_' || c == '-' || c == '.';
}

static inline const char *skip_blanks(const char *at)
{
	while (*at == ' ' || *at == '\t' || (at[0] == '\\' && at[1] == '\n'))
		at += *at == '\\' ? 2 : 1;
	return at;
}

/* The character before `at`, or NUL. */
static inline char before(const struct secret_scan *scan, const char *at)
{
	return at > scan->text.start ? at[-1] : '\0';
}

/* Whether a quote in the middle of a word closes one that was opened before the word. */
static inline bool quote_closes(const char *at)
{
	return !at[1] || is_one_of(at[1], SPACES ";&|),]}");
}

/* Whether the scan is in the first word of an argument that no shell will split. */
static inline bool is_lone(const struct secret_scan *scan)
{
	return !scan->script && !scan->spaced && !scan->quote;
}

/* Whether a value that may hold anything, and starts where the scan is, cannot go on at `at`. */
static inline bool ends_value(const struct secret_scan *scan, const char *at)
{
	if (!*at || is_lone(scan))
		return !*at;
	if (scan->quote)
		return *at == scan->quote && at[-1] != '\\' && quote_closes(at);
	return is_one_of(*at, SPACES);
}
