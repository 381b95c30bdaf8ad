#include "policy/pattern.h"

#include <string.h>

#define ASCII_END 0x80

struct parser {
	const char *at;
	struct tokens tokens;
	struct error *err;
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

/* Returns the next byte of a name, or -1. */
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

/* Bit N is set if the text so far can spell exactly N dots and nothing else, with no wildcard. */
enum spelling {
	SPELLS_NOTHING = 1,
	SPELLS_DOT = 2,
	SPELLS_DOT_DOT = 4,
	SPELLS_ANY = 7,
};

static int parse_sequence(struct parser *parser, unsigned depth, unsigned *spells);

static int parse_braces(struct parser *parser, unsigned depth, unsigned *spells)
{
	unsigned before = *spells, alternatives = 0;

	if (depth > PATTERN_NESTING_LIMIT)
		return fail(parser->err, "braces nest more than %d deep; write several rules",
			    PATTERN_NESTING_LIMIT);
	*spells = 0;
	do {
		unsigned alternative = before;

		emit(parser, alternatives++ ? TOKEN_COMMA : TOKEN_OPEN, 0);
		if (parse_sequence(parser, depth, &alternative) < 0)
			return -1;
		*spells |= alternative;
		if (*parser->at == '/')
			return fail(parser->err,
				    "\"{\" is not closed within its component; braces "
				    "cannot hold \"/\", so write a rule for each path");
		if (*parser->at == '\0')
			return fail(parser->err, "\"{\" is not closed; add \"}\", "
						 "or write \\{ for the character itself");
	} while (*parser->at++ == ',');
	/* A shell would read {a} as it stands and {1..3} as a range: guessing could void a deny. */
	if (alternatives < 2)
		return fail(parser->err, "braces need a comma, as in {a,b}; "
					 "write \\{ and \\} for the characters themselves");
	emit(parser, TOKEN_CLOSE, 0);
	return 0;
}

static int parse_element(struct parser *parser, unsigned depth, unsigned *spells)
{
	int byte;

	switch (*parser->at) {
	case '{':
		parser->at++;
		return parse_braces(parser, depth + 1, spells);
	case '}':
		return fail(parser->err,
			    "\"}\" closes nothing; write \\} for the character itself");
	case '[':
		parser->at++;
		*spells = 0;
		return parse_set(parser);
	case '?':
		parser->at++;
		*spells = 0;
		emit_set(parser, (uint32_t[4]){ 0 }, true);
		return 0;
	case '*':
		if (*++parser->at == '*')
			return fail(parser->err, "\"**\" must be a whole component, as in "
						 "**/*.pem; within a name, use \"*\"");
		*spells = 0;
		emit(parser, TOKEN_STAR, 0);
		return 0;
	default:
		byte = take_literal(parser);
		if (byte < 0)
			return -1;
		*spells = byte == '.' ? (*spells << 1) & SPELLS_ANY : 0;
		emit(parser, TOKEN_BYTE, byte);
		return 0;
	}
}

static int parse_sequence(struct parser *parser, unsigned depth, unsigned *spells)
{
	while (!ends_component(*parser->at) && !(depth && strchr(",}", *parser->at)))
		if (parse_element(parser, depth, spells) < 0)
			return -1;
	return 0;
}

static bool is_deep(const char *at)
{
	return at[0] == '*' && at[1] == '*' && ends_component(at[2]);
}

static int parse_component(struct parser *parser)
{
	size_t before = parser->tokens.count;
	unsigned spells = SPELLS_NOTHING;

	if (is_deep(parser->at)) {
		parser->at += 2;
		if (!before || parser->tokens.items[before - 1].kind != TOKEN_DEEP)
			emit(parser, TOKEN_DEEP, 0);
		return 0;
	}
	if (parse_sequence(parser, 0, &spells) < 0)
		return -1;
	if (spells & SPELLS_DOT_DOT)
		return fail(parser->err, "\"..\" never matches, because resolved paths are judged; "
					 "write the path without it");
	if (spells && parser->tokens.count - before <= 1)
		parser->tokens.count = before;
	else
		emit(parser, spells ? TOKEN_END_OPTIONAL : TOKEN_END, 0);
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

int pattern_parse(const char *pattern, struct tokens *out, struct error *err)
{
	struct parser parser = { .at = pattern, .err = err };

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
