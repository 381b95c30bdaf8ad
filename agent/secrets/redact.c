#include "secrets/redact.h"

#include <regex.h>
#include <string.h>

#include "bpf/include/abi.h"
#include "secrets/expression.h"
#include "secrets/scan.h"
#include "secrets/variables.h"

#define PATTERN_LIMIT 100

struct redactor {
	const struct redactor *host;  /* the redactor whose patterns apply; may be this one */
	const struct strings *values; /* or NULL */
	size_t count;
	regex_t patterns[];
};

static int compile(regex_t *compiled, const char *pattern, struct error *err)
{
	char reason[128];
	int result;

	if (!*pattern)
		return fail(err, "it is empty");
	if (expression_check(pattern, err) < 0)
		return -1;
	result = regcomp(compiled, pattern, REG_EXTENDED);
	if (result == 0)
		return 0;
	regerror(result, compiled, reason, sizeof(reason));
	return fail(err, "%s; write a POSIX extended regular expression", reason);
}

int redactor_new(const struct strings *extra_patterns, struct redactor **out, struct error *err)
{
	size_t count = extra_patterns ? extra_patterns->count : 0;
	AUTO(redactor_free_auto)
	struct redactor *redactor = xcalloc(1, sizeof(*redactor) + count * sizeof(regex_t));

	if (count > PATTERN_LIMIT)
		return fail(
			err,
			"there are %zu redaction patterns, and the limit is %d; join some with |",
			count, PATTERN_LIMIT);
	for (; redactor->count < count; redactor->count++) {
		const char *pattern = extra_patterns->items[redactor->count];

		if (compile(&redactor->patterns[redactor->count], pattern, err) < 0)
			return add_context(err, "bad redaction pattern \"%s\"", pattern);
	}
	redactor->host = redactor;
	*out = TAKE(redactor);
	return 0;
}

struct redactor *redactor_with_values(const struct redactor *host, const struct strings *values)
{
	struct redactor *redactor = xcalloc(1, sizeof(*redactor));

	redactor->host = host;
	redactor->values = values;
	return redactor;
}

void redactor_free(struct redactor *redactor)
{
	for (size_t i = 0; redactor && i < redactor->count; i++)
		regfree(&redactor->patterns[i]);
	free(redactor);
}

static void hide_matches(struct secret_scan *scan, const regex_t *pattern)
{
	const char *text = scan->text.start;
	regoff_t size = (regoff_t)(scan->text.end - text);

	for (regoff_t from = 0; from < size;) {
		regmatch_t found[2] = { { from, size } };
		const regmatch_t *secret;

		if (regexec(pattern, text, COUNT(found), found, REG_STARTEND) != 0)
			return;
		secret = &found[found[1].rm_so >= 0];
		secret_scan_hide(scan, text + secret->rm_so, text + secret->rm_eo);
		from = found[0].rm_eo + (found[0].rm_eo == found[0].rm_so);
	}
}

/* Hides each occurrence of `value`. With `cut`, also a start of it at the text's end. */
static void hide_known(struct secret_scan *scan, const char *value, bool cut)
{
	const char *start = scan->text.start, *end = scan->text.end;
	size_t size = strlen(value);

	for (const char *at = start; (at = value_find(start, at, value)); at += size)
		secret_scan_hide(scan, at, at + size);
	for (const char *at = (size_t)(end - start) > size ? end - size : start; cut && at < end;
	     at++)
		if (strncmp(at, value, end - at) == 0) {
			secret_scan_hide(scan, at, end);
			break;
		}
}

/* Whether the arguments fill the kernel's buffer, and so may have been cut short. */
static bool is_full(const struct strings *args)
{
	size_t size = 0;

	VEC_EACH (arg, args)
		size += strlen(*arg) + 1;
	return size >= ARGS_LIMIT - 2 && size <= ARGS_LIMIT;
}

/* Each run of hidden bytes becomes one marker. */
static char *without_hidden(struct span text, const bool *hidden)
{
	size_t size = text.end - text.start;
	char *result = xreallocarray(NULL, size / 2 + 1, sizeof(REDACTED) + 1), *out = result;

	for (size_t i = 0; i < size; i++) {
		if (!hidden[i])
			*out++ = text.start[i];
		else if (i == 0 || !hidden[i - 1])
			out = stpcpy(out, REDACTED);
	}
	*out = '\0';
	return result;
}

/* Rules only mark bytes, and the text changes at the end, so no rule can spoil another's match. */
void redact_args(const struct redactor *redactor, struct strings *args)
{
	struct secret_scan scan = { 0 };
	bool full = is_full(args);

	VEC_EACH (arg, args) {
		char *redacted;

		secret_scan_argument(&scan, *arg, arg == &args->items[args->count - 1]);
		for (size_t i = 0; i < redactor->host->count; i++)
			hide_matches(&scan, &redactor->host->patterns[i]);
		for (size_t i = 0; redactor->values && i < redactor->values->count; i++)
			hide_known(&scan, redactor->values->items[i], full && scan.cut);
		if (!scan.hidden)
			continue;
		redacted = without_hidden(scan.text, scan.hidden);
		free(scan.hidden);
		free(*arg);
		*arg = redacted;
	}
}

char *redact_value(const struct redactor *redactor, const char *assignment)
{
	AUTO(strings_clear) struct strings args = { 0 };
	size_t length = strcspn(assignment, "=") + 1;

	/*
	 * Scan the name too, as the rules need it. Add an empty argument, since the last counts as
	 * cut.
	 */
	strings_add(&args, assignment);
	strings_add(&args, "");
	redact_args(redactor, &args);
	if (assignment_is_secret(assignment) || strncmp(args.items[0], assignment, length) != 0)
		return xstrdup(REDACTED);
	return xstrdup(args.items[0] + length);
}
