/* Small steps over an argument's text, for the files that look for secrets in it. */
#pragma once

#include <ctype.h>
#include <string.h>

#include "secrets/words.h"

#define SPACES " \t\r\n"
#define QUOTES "\"'"

/* The state of a scan. Zero it at the start of each command line. */
struct secret_scan {
	/* These four last from one argument to the next. */
	uint32_t programs;      /* all named so far, since sudo or env may precede the real one */
	enum option_value next; /* what the previous option takes as its value */
	bool setting;           /* the word before was "set" or "config" */
	bool after_word;        /* the word before was not an option */

	struct span text;
	bool cut;        /* this is the last argument, so it may have been cut short */
	bool script;     /* the argument is a shell script, so a value ends with its word */
	char quote;      /* the quote that is open at this point, or NUL */
	bool spaced;     /* the scan has passed a space */
	bool identified; /* the scan has passed SQL's IDENTIFIED */
	/* Marks each byte to hide. NULL until one is marked; then the caller frees it. */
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

/* Whether a value of arbitrary characters must end at `at`, given the present quoting. */
static inline bool ends_value(const struct secret_scan *scan, const char *at)
{
	if (!*at || is_lone(scan))
		return !*at;
	if (scan->quote)
		return *at == scan->quote && at[-1] != '\\' && quote_closes(at);
	return is_one_of(*at, SPACES);
}
