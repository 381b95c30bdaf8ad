#include "policy/pattern.h"

#include <ctype.h>
#include <string.h>

#include "base/file.h"

#define ASCII_END 0x80

struct parser {
	const char *at;
	struct tokens tokens;
	struct error *err;
	bool widely;
	const char *plain; /* the special characters that are now read literally */
};

static void emit(struct parser *parser, enum token_kind kind, uint8_t byte)
{
	VEC_PUSH(&parser->tokens, (struct token){ .kind = kind, .byte = byte });
}

static void emit_set(struct parser *parser, const uint32_t listed[4], bool negated)
{
	struct token set = { .kind = TOKEN_SET, .wide = negated };

	for (size_t i = 0; i < COUNT(set.ascii); i++)
		set.ascii[i] = negated ? ~listed[i] : listed[i];
	set.ascii['/' / 32] &= ~(1u << '/' % 32);
	VEC_PUSH(&parser->tokens, set);
}

static bool ends_component(char byte)
{
	return byte == '\0' || byte == '/';
}

/* Consumes one literal byte, which may be escaped. Returns it, or -1. */
static int take_literal(struct parser *parser)
{
	if (*parser->at == '\\' && ends_component(*++parser->at))
		return fail(parser->err, "a backslash ends a component, with nothing to escape; "
					 "remove it, or write \\\\ for the character itself");
	return (uint8_t)*parser->at++;
}

static int take_member(struct parser *parser)
{
	int byte;

	if (ends_component(*parser->at))
		return fail(parser->err, "\"[\" is not closed within its component; add \"]\", "
					 "or write \\[ for the character itself");
	if (parser->at[0] == '[' && parser->at[1] == ':')
		return fail(parser->err, "named classes such as [:digit:] are not supported; "
					 "list the characters, as in [0-9]");
	byte = take_literal(parser);
	if (byte >= ASCII_END)
		return fail(parser->err, "brackets can list only ASCII characters; "
					 "give the others as alternatives, as in {a,b}");
	return byte;
}

static int parse_set(struct parser *parser)
{
	bool negated = *parser->at == '!' || *parser->at == '^';
	uint32_t listed[4] = { 0 };

	parser->at += negated;
	/* As in the shell, a "]" that comes first is a member. */
	do {
		int first = take_member(parser), last = first;

		if (first >= 0 && parser->at[0] == '-' && parser->at[1] != ']') {
			parser->at++;
			last = take_member(parser);
		}
		if (last < 0)
			return -1;
		if (first > last)
			return fail(parser->err, "the range %c-%c is reversed; write %c-%c", first,
				    last, last, first);
		for (int byte = first; byte <= last; byte++)
			listed[byte / 32] |= 1u << byte % 32;
	} while (*parser->at != ']');
	parser->at++;
	emit_set(parser, listed, negated);
	return 0;
}

/* Tracks whether a component can be "", "." or "..". Bit N is set if it can be exactly N dots. */
enum dot_counts {
	MAY_BE_EMPTY = 1,
	MAY_BE_DOT = 2,
	MAY_BE_DOT_DOT = 4,
	DOT_COUNT_MASK = 7,
};

static int parse_sequence(struct parser *parser, unsigned depth, unsigned *dots);

static int parse_braces(struct parser *parser, unsigned depth, unsigned *dots)
{
	unsigned before = *dots, alternatives = 0;

	if (depth > PATTERN_NESTING_LIMIT)
		return fail(parser->err, "braces nest more than %d deep; write several rules",
			    PATTERN_NESTING_LIMIT);
	*dots = 0;
	do {
		unsigned alternative = before;

		emit(parser, alternatives++ ? TOKEN_COMMA : TOKEN_OPEN, 0);
		if (parse_sequence(parser, depth, &alternative) < 0)
			return -1;
		*dots |= alternative;
		if (*parser->at == '/')
			return fail(parser->err,
				    "\"{\" is not closed within its component; braces "
				    "cannot hold \"/\", so write a rule for each path");
		if (*parser->at == '\0')
			return fail(parser->err, "\"{\" is not closed; add \"}\", "
						 "or write \\{ for the character itself");
	} while (*parser->at++ == ',');
	/* A shell reads {a} literally and {1..3} as a range. A wrong guess could defeat a deny. */
	if (alternatives < 2)
		return fail(parser->err, "braces need a comma, as in {a,b}; "
					 "write \\{ and \\} for the characters themselves");
	emit(parser, TOKEN_CLOSE, 0);
	return 0;
}

static int parse_element(struct parser *parser, unsigned depth, unsigned *dots)
{
	int byte;

	switch (strchr(parser->plain, *parser->at) ? 0 : *parser->at) {
	case '{':
		parser->at++;
		return parse_braces(parser, depth + 1, dots);
	case '}':
		return fail(parser->err,
			    "\"}\" closes nothing; write \\} for the character itself");
	case '[':
		parser->at++;
		*dots = 0;
		return parse_set(parser);
	case '?':
		parser->at++;
		*dots = 0;
		emit_set(parser, (uint32_t[4]){ 0 }, true);
		return 0;
	case '*':
		if (*++parser->at == '*')
			return fail(parser->err, "\"**\" must be a whole component, as in "
						 "**/*.pem; within a name, use \"*\"");
		*dots = 0;
		emit(parser, TOKEN_STAR, 0);
		return 0;
	default:
		byte = take_literal(parser);
		if (byte < 0)
			return -1;
		*dots = byte == '.' ? (*dots << 1) & DOT_COUNT_MASK : 0;
		emit(parser, TOKEN_BYTE, byte);
		return 0;
	}
}

static int parse_sequence(struct parser *parser, unsigned depth, unsigned *dots)
{
	while (!ends_component(*parser->at) && !(depth && strchr(",}", *parser->at)))
		if (parse_element(parser, depth, dots) < 0)
			return -1;
	return 0;
}

static bool is_deep(const char *at)
{
	return at[0] == '*' && at[1] == '*' && ends_component(at[2]);
}

/* Adds alternatives to the component just parsed, in which brackets or braces are literal. */
static void add_literal_readings(struct parser *parser, const char *text, size_t before)
{
	static const char *const readings[] = { "[", "{}", "[{}" };
	/*
	 * After a leading "**", only brackets get a literal reading: braces would cost many states.
	 */
	size_t count = before && parser->tokens.items[0].kind == TOKEN_DEEP ? 1 : COUNT(readings);
	const char *end = parser->at;
	struct tokens *tokens = &parser->tokens;
	size_t first = tokens->count;
	struct error *err = parser->err, ignored;

	parser->err = &ignored;
	for (size_t i = 0; i < count; i++) {
		size_t start = tokens->count;
		unsigned dots = 0;

		if ((strchr(readings[i], '[') && !memchr(text, '[', end - text)) ||
		    (strchr(readings[i], '{') && !memchr(text, '{', end - text)))
			continue;
		parser->at = text;
		parser->plain = readings[i];
		emit(parser, TOKEN_COMMA, 0);
		if (parse_sequence(parser, 0, &dots) < 0)
			tokens->count = start;
	}
	*parser = (struct parser){ end, *tokens, err, true, "" };
	if (tokens->count == first)
		return;
	emit(parser, TOKEN_CLOSE, 0);
	emit(parser, TOKEN_OPEN, 0);
	memmove(tokens->items + before + 1, tokens->items + before,
		(tokens->count - 1 - before) * sizeof(struct token));
	tokens->items[before] = (struct token){ .kind = TOKEN_OPEN };
}

static int parse_component(struct parser *parser)
{
	const char *text = parser->at;
	size_t before = parser->tokens.count;
	unsigned dots = MAY_BE_EMPTY;

	if (is_deep(parser->at)) {
		parser->at += 2;
		if (!before || parser->tokens.items[before - 1].kind != TOKEN_DEEP)
			emit(parser, TOKEN_DEEP, 0);
		return 0;
	}
	if (parse_sequence(parser, 0, &dots) < 0)
		return -1;
	if (dots & MAY_BE_DOT_DOT)
		return fail(parser->err, "\"..\" never matches, because resolved paths are judged; "
					 "write the path without it");
	if (dots && parser->tokens.count - before <= 1) {
		parser->tokens.count = before;
		return 0;
	}
	if (parser->widely)
		add_literal_readings(parser, text, before);
	emit(parser, dots ? TOKEN_END_OPTIONAL : TOKEN_END, 0);
	return 0;
}

static int check_start(const char *pattern, struct error *err)
{
	if (!*pattern)
		return fail(err,
			    "a path is empty; give an absolute one, or one that starts with **/");
	if (strlen(pattern) > PATTERN_SIZE_LIMIT)
		return fail(err,
			    "the pattern \"%.60s...\" is longer than %d bytes; write several rules",
			    pattern, PATTERN_SIZE_LIMIT);
	if (*pattern == '~')
		return fail(err,
			    "\"%.200s\" is not absolute; for \"~\" write $USER_HOME (the "
			    "invoker's home) or $HOME (the workload's)",
			    pattern);
	/* A misplaced "**" gets its own message later. */
	if (*pattern != '/' && strncmp(pattern, "**", 2) != 0)
		return fail(err,
			    "\"%.200s\" is not absolute; start it with / or $WORKDIR/, "
			    "or with **/ to match at any depth",
			    pattern);
	return 0;
}

static int parse(const char *pattern, bool widely, struct tokens *out, struct error *err)
{
	struct parser parser = { .at = pattern, .err = err, .widely = widely, .plain = "" };

	if (check_start(pattern, err) < 0)
		return -1;
	do {
		if (parse_component(&parser) < 0) {
			free(parser.tokens.items);
			return add_context(err, "in the pattern \"%.200s\"", pattern);
		}
	} while (*parser.at++);
	*out = parser.tokens;
	return 0;
}

int pattern_parse(const char *pattern, struct tokens *out, struct error *err)
{
	return parse(pattern, false, out, err);
}

static void take_either_case(struct token *token)
{
	/* The capitals are bits 1 to 26 of one word, and the small letters of the next. */
	const uint32_t letters = 0x07fffffe;
	uint32_t *capitals = &token->ascii['A' / 32], *small = &token->ascii['a' / 32];

	if (token->kind == TOKEN_BYTE && isascii(token->byte) && isalpha(token->byte)) {
		token->kind = TOKEN_SET;
		token->ascii[token->byte / 32] = 1u << token->byte % 32;
	}
	*capitals |= *small & letters;
	*small |= *capitals & letters;
}

int pattern_parse_widely(const char *pattern, bool either_case, struct tokens *out,
			 struct error *err)
{
	if (parse(pattern, true, out, err) < 0)
		return -1;
	for (size_t i = 0; either_case && i < out->count; i++)
		take_either_case(&out->items[i]);
	return 0;
}

int pattern_check(const char *pattern, struct error *err)
{
	struct tokens tokens;

	if (pattern_parse(pattern, &tokens, err) < 0)
		return -1;
	free(tokens.items);
	return 0;
}

char *pattern_escape(const char *literal)
{
	char *pattern = xcalloc(strlen(literal) + 1, 2), *end = pattern;

	for (; *literal; literal++) {
		if (strchr("\\*?[]{},$", *literal))
			*end++ = '\\';
		*end++ = *literal;
	}
	return pattern;
}

/* Copies the component at `*at`, unescaped. Returns its length, or -1 if it holds a wildcard. */
static ssize_t copy_literal(const char **at, char *name)
{
	const char *from = *at;
	ssize_t length = 0;

	for (; !ends_component(*from); from++) {
		if (strchr("*?[{", *from))
			return -1;
		if (*from == '\\' && !ends_component(from[1]))
			from++;
		name[length++] = *from;
	}
	*at = from;
	return length;
}

char *pattern_literal_prefix(const char *pattern, const char **rest)
{
	char *prefix = xcalloc(strlen(pattern) + 1, 1), *end = prefix;

	*rest = pattern;
	while (**rest == '/') {
		const char *at = *rest + 1;
		ssize_t length = copy_literal(&at, end + 1);

		if (length < 0)
			break;
		*rest = at;
		if (length > 1 || (length == 1 && end[1] != '.')) {
			*end = '/';
			end += 1 + length;
		}
	}
	if (end == prefix && *pattern == '/')
		*end++ = '/';
	*end = '\0';
	return prefix;
}

bool patterns_may_overlap(const struct strings *patterns, const char *path)
{
	VEC_EACH (pattern, patterns) {
		const char *rest;
		AUTO_FREE char *prefix = pattern_literal_prefix(*pattern, &rest);

		if (!*prefix || !*path || path_is_within(prefix, path) ||
		    path_is_within(path, prefix))
			return true;
	}
	return false;
}
