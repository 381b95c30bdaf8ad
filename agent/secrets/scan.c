/*
 * An argument may be a value, a shell script, JSON or a program, and we cannot tell which. So we
 * parse none of these, and look at what surrounds each name. The time stays linear, because the
 * text that a rule looks ahead at is either hidden and skipped, or ends before the rule can apply
 * again.
 */
#include "secrets/scan.h"

#include <ctype.h>
#include <string.h>

#include "base/memory.h"
#include "secrets/logins.h"
#include "secrets/text.h"

static bool is_hidden(const struct secret_scan *scan, const char *at)
{
	return scan->hidden && scan->hidden[at - scan->text.start];
}

static const char *closing_quote(const char *at, char quote)
{
	for (; *at && *at != quote; at++)
		if (*at == '\\' && at[1] && quote == '"')
			at++;
	return at;
}

static const char *word_end(const char *at)
{
	while (*at && !is_one_of(*at, SPACES ";&|") && !(is_quote(*at) && quote_closes(at))) {
		if (is_quote(*at))
			at = closing_quote(at + 1, *at);
		else if (*at == '\\')
			at++;
		at += *at != '\0';
	}
	return at;
}

/* The value that starts at `at` inside a longer text, without its quotes. */
static struct span value_at(const char *at)
{
	const char *end;

	if (at[0] == '\\' && at[1] == '"') {
		end = strstr(at + 2, "\\\"");
		return (struct span){ at + 2, end ? end : at + strlen(at) };
	}
	if (is_quote(*at)) {
		end = closing_quote(at + 1, *at);
		/* The shell joins 'it'\''s' into one word. */
		if (*end && !quote_closes(end) && !is_quote(end[1]))
			return (struct span){ at, word_end(end + 1) };
		return (struct span){ at + 1, end };
	}
	/* Keep $(command): it is not the secret itself, and is scanned like any other text. */
	if (at[0] == '$' && at[1] == '(')
		return (struct span){ at, at };
	return (struct span){ at, word_end(at) };
}

/* `whole` says that the value is all the rest of the argument. */
static void hide_value(struct secret_scan *scan, const char *at, enum option_value kind, bool whole)
{
	const char *sign = NULL;
	struct span value;

	if (kind == VALUE_LOGIN || kind == VALUE_COOKIE) {
		char wanted = kind == VALUE_LOGIN ? ':' : '=';

		sign = at + is_quote(*at);
		while (*sign && *sign != wanted &&
		       (whole || !is_one_of(*sign, ";&|(`" SPACES QUOTES)))
			sign++;
		if (*sign != wanted)
			return;
	}
	if ((kind == VALUE_KEY || kind == VALUE_OPERAND) && names_place(at + is_quote(*at)))
		return;
	value = whole ? (struct span){ at, scan->text.end } : value_at(at);
	/* A user without a password is a token. */
	if (kind == VALUE_LOGIN && sign + 1 == value.end)
		secret_scan_hide(scan, value.start, sign);
	else
		secret_scan_hide(scan, sign ? sign + 1 : value.start, value.end);
}

/* Hides the word after `name`, whether it is in this argument or is the next one. */
static void expect_value(struct secret_scan *scan, struct span name, enum option_value kind)
{
	const char *value = skip_blanks(name.end);

	if (!*name.end && !scan->script)
		scan->next = kind;
	else if (value > name.end && kind != VALUE_SCRIPT && strncmp(value, "--", 2) != 0)
		hide_value(scan, value, kind, false);
}

static void scan_option(struct secret_scan *scan, struct span option)
{
	const char *value = NULL;
	enum option_value kind = program_option(&scan->programs, option, &value);

	if (kind == VALUE_PLAIN && (span_is(option, "--key") || span_is(option, "-key"))) {
		if (scan->programs & PROGRAM_PLAIN_KEYS)
			return;
		if (*option.end == '=')
			hide_value(scan, option.end + 1, VALUE_KEY, is_lone(scan));
		else
			expect_value(scan, option, VALUE_KEY);
	} else if (kind == VALUE_PLAIN) {
		if (*option.end != '=' && option.end - option.start > 3 &&
		    name_is_secret(option, NAME_FLAG))
			expect_value(scan, option, VALUE_SECRET);
	} else if (kind != VALUE_SCRIPT && *value && !is_one_of(*value, SPACES)) {
		hide_value(scan, value, kind, option.start == scan->text.start && !scan->script);
	} else if (kind != VALUE_SECRET_IF_JOINED) {
		expect_value(scan, option, kind);
	}
}

static void scan_word(struct secret_scan *scan, struct span word)
{
	if (TAKE_AS(scan->setting, false) && name_is_secret(word, NAME_FLAG))
		expect_value(scan, word, VALUE_SECRET);
	/*
	 * The word after "login" is a secret in `vault login TOKEN`, but not in a quoted sentence.
	 */
	if (span_is(word, "login") && scan->after_word && !(scan->programs & PROGRAM_PLAIN_WORDS) &&
	    (scan->script ? !scan->quote : word.start == scan->text.start) &&
	    *skip_blanks(word.end) != '-')
		expect_value(scan, word, VALUE_OPERAND);
	scan->setting = span_is(word, "set") || span_is(word, "config");
	scan->programs |= program_bits(word);
}

/*
 * If the name starts an argument or a quotation, the value runs to its end. Returns that, or NULL.
 */
static const char *enclosed_end(const struct secret_scan *scan, struct span name, const char *value)
{
	char opener = before(scan, name.start);

	if (is_quote(opener) && !is_quote(*value) && !is_one_of(*name.end, QUOTES "\\"))
		return closing_quote(value, opener);
	/* "=" comes before the name in --env=NAME=value. */
	if (!scan->script && (!opener || (opener == '=' && *scan->text.start == '-')))
		return scan->text.end;
	return NULL;
}

/* An "&" ends a query's value only if another parameter follows. */
static const char *parameter_end(const struct secret_scan *scan, const char *at)
{
	for (; !ends_value(scan, at); at++) {
		const char *name_end = at + 1;

		while (*at == '&' && (in_name(*name_end) || is_one_of(*name_end, "[]%")))
			name_end++;
		if (*at == '&' && *name_end == '=')
			break;
	}
	return at;
}

static void scan_assignment(struct secret_scan *scan, struct span name, const char *sign)
{
	char opener = before(scan, name.start);
	/* An argument that starts with key= is treated as a form's field, like ?key= in a URL. */
	bool query = opener == '?' || opener == '&' ||
		     (!opener && !scan->script && strncmp(name.start, "key=", strlen("key=")) == 0);
	const char *value = sign == name.end ? sign + 1 : skip_blanks(sign + 1), *end;

	if ((sign != name.end && sign[1] == '=') ||
	    !name_is_secret(name, query ? NAME_QUERY : NAME_ASSIGNED))
		return;
	if (query && !is_quote(*value))
		end = parameter_end(scan, value);
	else if (opener == ',' && is_lone(scan) && !is_quote(*value))
		end = scan->text.end; /* a list of options */
	else if (opener == ';' && !scan->script && !is_quote(*value))
		end = strchrnul(value, ';'); /* a connection string */
	else
		end = enclosed_end(scan, name, value);
	if (end)
		secret_scan_hide(scan, value, end);
	else
		hide_value(scan, value, VALUE_SECRET, false);
}

/* Passes over "Bearer" or the like, which says what kind of secret follows. */
static const char *skip_scheme(const char *value)
{
	static const char *const schemes[] = { "basic", "bearer", "digest", "negotiate", "token" };
	struct span word = { value, value };

	while (isalpha((unsigned char)*word.end))
		word.end++;
	for (size_t i = 0; *word.end == ' ' && i < COUNT(schemes); i++)
		if (span_is(word, schemes[i]))
			return skip_blanks(word.end);
	return value;
}

/* Handles "name: value" in a header, JSON or YAML; not host:port, file.py:12 or Type::member. */
static void scan_field(struct secret_scan *scan, struct span name, const char *colon)
{
	char opener = before(scan, name.start);
	const char *value = skip_blanks(colon + 1), *end = NULL;
	bool spaced = value > colon + 1;

	if (colon == name.end &&
	    (memchr(name.start, '.', name.end - name.start) || is_one_of(colon[1], ":/") ||
	     (!spaced && opener && opener != '=' && !is_quote(opener))))
		return;
	if (!name_is_secret(name, colon == name.end ? NAME_ASSIGNED : NAME_QUOTED))
		return;
	if (colon == name.end && !is_quote(*value) &&
	    (span_is(name, "authorization") || span_is(name, "proxy-authorization") ||
	     span_is(name, "cookie"))) {
		end = enclosed_end(scan, name, value);
		end = end ? end : value + strcspn(value, "\r\n" QUOTES);
	}
	/* A header that is a whole argument or quotation may have spaces in its value. */
	if (colon == name.end && !is_quote(*value) && !end)
		end = enclosed_end(scan, name, value);
	value = skip_scheme(value);
	if (end)
		secret_scan_hide(scan, value, end);
	else
		hide_value(scan, value, VALUE_SECRET, false);
}

/* Returns the name that starts at `at`, and hides any known token that starts inside it. */
static struct span take_name(struct secret_scan *scan, const char *at)
{
	struct span name = { at, at }, secret;

	while (in_name(*name.end)) {
		at = name.end;
		if (!is_hidden(scan, at) && (*at == '-' ? at[1] == '-' && key_block_at(at, &secret)
							: token_at(at, scan->cut, &secret)))
			secret_scan_hide(scan, secret.start, secret.end);
		while (isalnum((unsigned char)*name.end))
			name.end++;
		name.end += name.end == at;
	}
	return name;
}

static void scan_name(struct secret_scan *scan, struct span name)
{
	char opener = before(scan, name.start);
	bool starts_word = !opener || is_one_of(opener, SPACES QUOTES ";&|(`");
	const char *sign = name.end;

	if (*name.start == '-' && starts_word)
		scan_option(scan, name);
	else if ((!*sign || *sign == ' ') && (starts_word || opener == '/' || opener == ':'))
		scan_word(scan, name);
	scan->after_word = *name.start != '-';
	if (!*sign)
		return;
	scan_sql(scan, name);
	if (sign[0] == ':' && sign[1] == '/' && sign[2] == '/') {
		scan_url(scan, name);
		return;
	}
	if (*sign == ':')
		scan_bare_login(scan, name);
	/* The name may be quoted, as in {"name": or ["name"] =. */
	sign += sign[0] == '\\' && is_quote(sign[1]);
	sign += is_quote(*sign);
	sign += *sign == ']';
	sign = skip_blanks(sign);
	if (*sign == '=')
		scan_assignment(scan, name, sign);
	else if (*sign == ':')
		scan_field(scan, name, sign);
}

static void scan_text(struct secret_scan *scan)
{
	uint32_t outer = scan->programs;

	for (const char *at = scan->text.start; *at;) {
		if (in_name(*at) && !is_hidden(scan, at)) {
			struct span name = take_name(scan, at);

			scan_name(scan, name);
			at = name.end;
			continue;
		}
		if (*at == '\\' && at[1] && !in_name(at[1]))
			at++;
		else if (is_quote(*at) && (!scan->quote || scan->quote == *at))
			scan->quote = scan->quote ? '\0' : *at;
		else if (!scan->quote && (*at == ';' || *at == '&' || *at == '|' || *at == '\n'))
			scan->programs = outer; /* the next command's options are its own */
		scan->spaced |= is_one_of(*at, SPACES);
		at++;
	}
}

void secret_scan_argument(struct secret_scan *scan, const char *text, bool last)
{
	enum option_value kind = TAKE_AS(scan->next, VALUE_PLAIN);

	scan->text = (struct span){ text, text + strlen(text) };
	scan->cut = last;
	scan->script = kind == VALUE_SCRIPT && *text != '-';
	scan->hidden = NULL;
	scan->quote = '\0';
	scan->spaced = scan->identified = false;
	if (kind == VALUE_SCRIPT && !scan->script)
		scan->next = kind; /* sh -c -- SCRIPT */
	else if (kind == VALUE_OPERAND && *text == '-')
		scan->next = strchr(text, '=') || is_login_switch(scan->text) ? kind : VALUE_PLAIN;
	else if (kind != VALUE_PLAIN && kind != VALUE_SCRIPT && strncmp(text, "--", 2) != 0)
		hide_value(scan, text, kind, true);
	/* The operand may have been a user's name, so hide the next one too. */
	if (kind == VALUE_OPERAND && scan->hidden)
		scan->next = kind;
	scan_text(scan);
}
