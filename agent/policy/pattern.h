/*
 * Path patterns. One is absolute or starts with the component `**`, which spans any number of
 * components. `*`, `?`, `[a-z]`, `[!a-z]` and `{a,b}` stay within a component.
 *
 * Paths are bytes. `?` takes the well-formed UTF-8 character that starts where it stands or, if
 * none does, one byte; `*` takes any number of those, so neither splits a character. Brackets list
 * only ASCII; negated, they take whatever `?` would that is not listed.
 *
 * Empty and `.` components are skipped, also where braces spell them: `/usr/{,local}/bin`.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

#define PATTERN_SIZE_LIMIT 16384
#define PATTERN_NESTING_LIMIT 16

enum token_kind {
	TOKEN_BYTE,
	TOKEN_SET, /* brackets or `?` */
	TOKEN_STAR,
	TOKEN_OPEN,
	TOKEN_COMMA,
	TOKEN_CLOSE,
	TOKEN_END,          /* follows each component but `**` */
	TOKEN_END_OPTIONAL, /* the same, where the component may be skipped */
	TOKEN_DEEP,         /* `**` */
};

struct token {
	enum token_kind kind;
	uint8_t byte;
	bool wide;         /* a set that takes everything outside ASCII */
	uint32_t ascii[4]; /* a bit for each byte that a set takes; never "/" */
};

/* Free `items` when done. The root has no tokens. */
struct tokens {
	struct token *items;
	size_t count, capacity;
};

/* Syntax only. The message gives the fault and the remedy; the caller adds the place. */
int pattern_check(const char *pattern, struct error *err);
int pattern_parse(const char *pattern, struct tokens *out, struct error *err);

/*
 * As pattern_parse(), but a component with brackets also matches its own text as a name, such as
 * `[id]` in a web application. So does one with braces, in an absolute pattern. With `either_case`,
 * ASCII letters match in either case.
 */
int pattern_parse_widely(const char *pattern, bool either_case, struct tokens *out,
			 struct error *err);

/* Escapes literal text to make a pattern. "$" is escaped too, so that it can stand in a policy. */
char *pattern_escape(const char *literal);

/*
 * The leading components that hold no wildcard, unescaped and clean: "/" at least, or "" if the
 * pattern starts with `**`. `*rest` is what follows them: "", "/...", or all of such a pattern.
 */
char *pattern_literal_prefix(const char *pattern, const char **rest);
/* Whether any of the patterns could match at, above or beneath `path`. "" is anywhere. */
bool patterns_may_overlap(const struct strings *patterns, const char *path);
