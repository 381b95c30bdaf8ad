#include "audit/redact.h"

#include <regex.h>
#include <string.h>

#include "audit/expression.h"
#include "audit/secret_scan.h"

#define PATTERN_LIMIT 100

struct redactor {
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
	*out = TAKE(redactor);
	return 0;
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

/* Every rule sees the text as it was, so that none can spoil another's match. */
void redact_args(const struct redactor *redactor, struct strings *args)
{
	struct secret_scan scan = { 0 };

	VEC_EACH (arg, args) {
		char *redacted;

		secret_scan_argument(&scan, *arg, arg == &args->items[args->count - 1]);
		for (size_t i = 0; i < redactor->count; i++)
			hide_matches(&scan, &redactor->patterns[i]);
		if (!scan.hidden)
			continue;
		redacted = without_hidden(scan.text, scan.hidden);
		free(scan.hidden);
		free(*arg);
		*arg = redacted;
	}
}
