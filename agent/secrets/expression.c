/*
 * Measures an expression. glibc expands every repeat, and then computes where each part can lead
 * without consuming a character. That is quadratic in the parts, and worse with anchors or loops.
 */
#include "secrets/expression.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"

struct extent {
	size_t parts, anchors;
	bool optional; /* it can match without taking a character */
};

struct cursor {
	const char *at;
	int depth;
	struct error *err;
};

static int read_choices(struct cursor *cursor, struct extent *out);

static int check_extent(struct cursor *cursor, const struct extent *extent)
{
	if (extent->parts > EXPRESSION_PARTS)
		return fail(
			cursor->err,
			"with its repeats written out it has over %d parts; use * or + in place "
			"of a large count",
			EXPRESSION_PARTS);
	if (extent->anchors > EXPRESSION_ANCHORS)
		return fail(cursor->err, "it has over %d anchors; make several patterns of it",
			    EXPRESSION_ANCHORS);
	return 0;
}

/* Skips a bracket expression. `at` is just after its "[". */
static const char *skip_bracket(const char *at)
{
	at += *at == '^';
	at += *at == ']';
	while (*at && *at != ']') {
		const char *end = at[0] == '[' && at[1] && strchr(":.=", at[1])
					  ? strstr(at + 2, (char[]){ at[1], ']', '\0' })
					  : NULL;

		at = end ? end + 2 : at + 1;
	}
	return at + (*at != '\0');
}

static int read_atom(struct cursor *cursor, struct extent *out)
{
	char first = *cursor->at++, second = first == '\\' && *cursor->at ? *cursor->at++ : '\0';
	bool anchor = first == '^' || first == '$' || (second && strchr("bB<>`'", second));

	*out = (struct extent){ 1, anchor, anchor };
	if (second >= '1' && second <= '9')
		return fail(cursor->err, "back-references are not supported");
	if (first == '[')
		cursor->at = skip_bracket(cursor->at);
	if (first != '(')
		return 0;
	if (++cursor->depth > EXPRESSION_DEPTH)
		return fail(cursor->err, "its groups are over %d deep", EXPRESSION_DEPTH);
	if (read_choices(cursor, out) < 0)
		return -1;
	cursor->depth--;
	cursor->at += *cursor->at == ')';
	out->parts += 2;
	return 0;
}

static size_t read_count(struct cursor *cursor)
{
	size_t count = 0;

	for (; isdigit((unsigned char)*cursor->at); cursor->at++)
		count = MIN(count * 10 + (*cursor->at - '0'), EXPRESSION_PARTS + 1);
	return count;
}

static bool at_repeat(const struct cursor *cursor)
{
	return *cursor->at && strchr("*+?{", *cursor->at);
}

static int read_repeat(struct cursor *cursor, struct extent *extent)
{
	char sign = *cursor->at++;
	size_t least = sign == '+', copies = least + 1;

	if (sign == '{') {
		copies = least = read_count(cursor);
		if (*cursor->at == ',') {
			cursor->at++;
			copies = *cursor->at == '}' ? least + 1 : read_count(cursor);
		}
		/*
		 * Be strict, since glibc accepts odd forms, such as an escaped comma, that we would
		 * miscount.
		 */
		if (*cursor->at != '}')
			return fail(cursor->err, "write a count as {2}, {2,} or {2,5}");
		cursor->at++;
	}
	if (extent->optional || at_repeat(cursor))
		return fail(cursor->err,
			    "it repeats a repeat, or something that may be empty; leave "
			    "one of the two out");
	copies = MAX(MAX(copies, least), 1);
	extent->parts = extent->parts * copies + (copies - least);
	extent->anchors *= copies;
	extent->optional = !least;
	return 0;
}

/* Refuses two alternatives that can both be empty, which doubles glibc's work for each anchor. */
static int end_choice(struct cursor *cursor, struct extent *all, bool optional)
{
	if (all->optional && optional)
		return fail(cursor->err,
			    "more than one side of a | may be empty; leave only one so");
	all->optional |= optional;
	return 0;
}

static int read_choices(struct cursor *cursor, struct extent *out)
{
	bool optional = true; /* whether the present alternative can be empty */

	*out = (struct extent){ 0 };
	while (*cursor->at && (*cursor->at != ')' || !cursor->depth)) {
		struct extent piece = { .parts = 1 };

		if (*cursor->at == '|') {
			cursor->at++;
			if (end_choice(cursor, out, optional) < 0)
				return -1;
			piece.optional = optional = true;
		} else if (read_atom(cursor, &piece) < 0 ||
			   (at_repeat(cursor) && read_repeat(cursor, &piece) < 0)) {
			return -1;
		}
		optional &= piece.optional;
		out->parts += piece.parts;
		out->anchors += piece.anchors;
		if (check_extent(cursor, out) < 0)
			return -1;
	}
	return end_choice(cursor, out, optional);
}

int expression_check(const char *pattern, struct error *err)
{
	struct extent extent;

	return read_choices(&(struct cursor){ pattern, .err = err }, &extent);
}
