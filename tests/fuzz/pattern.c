/* The input is a pattern, a NUL and a path. */
#include <string.h>

#include "policy/compile/tables.h"
#include "policy/pattern.h"

/* Longer patterns can take a second to be refused, which would starve the fuzzer. */
#define COMPILE_LIMIT 32

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
	if (!condition)
		abort();
}

static bool covers(char *pattern, const char *path, bool *covered)
{
	struct rule rule = { .kind = FILES_READ,
			     .origin.file = "fuzz",
			     .text = pattern,
			     .targets = { &pattern, 1, 1 } };
	struct policy policy = { .rules = { &rule, 1, 1 } };
	AUTO(tables_free_auto) struct tables *tables = NULL;
	struct error err;

	if (tables_compile(&policy, &tables, &err) < 0)
		return false;
	*covered = tables_judge_path(tables, path, false, ACCESS_READ).flags & RULING_ALLOW;
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *pattern = xmemdup(data, size);
	AUTO_FREE char *prefix = NULL, *escaped = NULL, *joined = NULL;
	size_t length = strlen(pattern);
	const char *path = length < size ? pattern + length + 1 : "/", *rest;
	bool covered, again;
	struct error err;

	prefix = pattern_literal_prefix(pattern, &rest);
	if (pattern_check(pattern, &err) < 0 || length > COMPILE_LIMIT)
		return 0;

	/* Splitting a pattern for symlinks and joining it again changes nothing. */
	escaped = pattern_escape(prefix);
	joined = xasprintf("%s%s", escaped, rest);
	require(pattern_check(joined, &err) == 0);
	if (covers(pattern, path, &covered) && covers(joined, path, &again))
		require(covered == again);
	if (*prefix)
		require(covers(escaped, prefix, &covered) && covered);
	return 0;
}
