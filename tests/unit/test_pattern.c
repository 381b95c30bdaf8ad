/* The syntax of path patterns, and what each covers. */
#include <string.h>

#include "compile_support.h"
#include "naive_support.h"
#include "policy/pattern.h"

static void patterns_cover_what_they_match_and_all_beneath(void **state)
{
	static const struct {
		const char *pattern, *path;
		bool covered;
	} cases[] = {
		{ "/", "/", true },
		{ "/", "/a/b", true },
		{ "/rw", "/rw", true },
		{ "/rw", "/rw/", true },
		{ "/rw", "/rw/a/b", true },
		{ "/rw", "/rw2", false },
		{ "/rw", "/", false },
		{ "//a/./b//", "/a/b", true },
		{ "/a/*", "/a/", false },
		{ "/a/*", "/a", false },
		{ "/a/*", "/a/.hidden/x", true },
		{ "/a/*.c", "/a/.c", true },
		{ "/a/*.c", "/a/b/x.c", false },
		{ "/a/**", "/a/", true },
		{ "/a/**/b", "/a/b", true },
		{ "/a/**/**/b", "/a/x/y/b/c", true },
		{ "/a/**/b", "/a/xb", false },
		{ "/a/**/b", "/ax/b", false },
		{ "**", "/", true },
		{ "**/.env", "/.env", true },
		{ "**/.env", "/a/b/.env/c", true },
		{ "**/.env", "/a/x.env", false },
		{ "/[a-c]", "/b", true },
		{ "/[a-c]", "/d", false },
		{ "/[!a-c]", "/d", true },
		{ "/[^a-c]", "/b", false },
		{ "/[]-]", "/]", true },
		{ "/[a\\-c]", "/b", false },
		{ "/a[+-9]b", "/a/b", false },
		{ "/a[!x]b", "/a/b", false },
		{ "/a?b", "/a/b", false },
		{ "/{a,b{c,*d}}", "/bxd", true },
		{ "/{a,b{c,*d}}", "/b", false },
		{ "/a{,.bak}", "/a", true },
		{ "/usr/{,local}/bin", "/usr/bin", true },
		{ "/usr/{.,local}/bin", "/usr/local/bin", true },
		{ "/a,b]", "/a,b]", true },
		{ "/\\*", "/*", true },
		{ "/\\*", "/a", false },
		{ "/?", "/\xc3\xa9", true },
		{ "/?", "/\xf0\x9f\x99\x82", true },
		{ "/?", "/\xff", true },
		{ "/?", "/\xc3", true },
		{ "/?", "/\n", true },
		{ "/[!a]", "/\xe2\x82\xac", true },
		{ "/a??", "/a\xc3\xa9", false },
		{ "/*??", "/\xe2\x82\xac", false },
		{ "/a??", "/a\xe2\x82", true },
		{ "/a???", "/a\xed\xa0\x80", true },
		{ "/a??", "/a\xc0\xaf", true },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		AUTO(draft_free_auto) struct policy *policy = draft_new();
		AUTO(tables_free_auto) struct tables *tables = NULL;
		const char *path = cases[i].path;
		bool covered;

		draft_rule(policy, FILES_READ, "%s", cases[i].pattern);
		tables = draft_compile(policy);
		covered = judge_spelled(tables, path, ACCESS_READ).flags & RULING_ALLOW;
		if (covered != cases[i].covered ||
		    naive_applies(policy, FILES_READ, path, false) != cases[i].covered)
			fail_test("%s against %s", cases[i].pattern, path);
	}
}

static void faults_come_with_a_remedy(void **state)
{
	static const char *const cases[][2] = {
		{ "", "empty" },
		{ "src/main.c", "$WORKDIR/" },
		{ "*.pem", "**/" },
		{ "~/.ssh", "$USER_HOME" },
		{ "**.pem", "whole component" },
		{ "/a**", "whole component" },
		{ "/***", "whole component" },
		{ "/{**,a}", "whole component" },
		{ "/a/../b", "without it" },
		{ "/a/\\.\\.", "without it" },
		{ "/a/.{.,b}", "without it" },
		{ "/usr/bin/[", "\\[" },
		{ "/[]", "\\[" },
		{ "/[a-", "\\[" },
		{ "/[a/b]", "\\[" },
		{ "/[z-a]", "write a-z" },
		{ "/[\xc3\xa9]", "only ASCII" },
		{ "/[[:digit:]]", "[0-9]" },
		{ "/{a,b", "add \"}\"" },
		{ "/{a/b,c}", "a rule for each path" },
		{ "/a}", "\\}" },
		{ "/{1..3}", "need a comma" },
		{ "/a\\", "\\\\" },
		{ "/a\\/b", "\\\\" },
		{ "/{{{{{{{{{{{{{{{{{a", "more than 16 deep" },
	};
	AUTO_FREE char *huge = xasprintf("/%*s", PATTERN_SIZE_LIMIT, "");
	struct error err;

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		assert_int_equal(pattern_check(cases[i][0], &err), -1);
		assert_mentions(err.text, cases[i][0]);
		assert_mentions(err.text, cases[i][1]);
	}
	assert_int_equal(pattern_check(huge, &err), -1);
	assert_mentions(err.text, "longer than 16384 bytes");
	huge[PATTERN_SIZE_LIMIT] = '\0';
	assert_int_equal(pattern_check(huge, &err), 0);
}

static void escaped_text_matches_only_itself(void **state)
{
	static const char path[] = "/**/a?[b]/{c,d}\\$e";
	AUTO_FREE char *pattern = pattern_escape(path), *value = pattern_escape("x,y");
	AUTO(draft_free_auto) struct policy *policy = draft_new();
	AUTO(tables_free_auto) struct tables *tables = NULL;

	(void)state;
	draft_rule(policy, FILES_READ, "%s", pattern);
	draft_rule(policy, FILES_READ, "/{%s,z}", value);
	tables = draft_compile(policy);
	assert_int_equal(judge_spelled(tables, path, ACCESS_READ).flags, RULING_ALLOW);
	assert_int_equal(judge_spelled(tables, "/x,y", ACCESS_READ).flags, RULING_ALLOW);
	assert_int_equal(judge_spelled(tables, "/x/axb/c$e", ACCESS_READ).flags, 0);
}

static void the_literal_prefix_ends_before_the_first_wildcard(void **state)
{
	static const char *const cases[][3] = {
		{ "/", "/", "" },
		{ "/bin/sh", "/bin/sh", "" },
		{ "//a/./b/", "/a/b", "" },
		{ "/usr/bin/python3*", "/usr/bin", "/python3*" },
		{ "/a\\*b/{c,d}/e", "/a*b", "/{c,d}/e" },
		{ "/a/**/b", "/a", "/**/b" },
		{ "/l[i]b", "/", "/l[i]b" },
		{ "**/.env", "", "**/.env" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		const char *rest;
		AUTO_FREE char *prefix = pattern_literal_prefix(cases[i][0], &rest);

		assert_string_equal(prefix, cases[i][1]);
		assert_string_equal(rest, cases[i][2]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(patterns_cover_what_they_match_and_all_beneath),
		cmocka_unit_test(faults_come_with_a_remedy),
		cmocka_unit_test(escaped_text_matches_only_itself),
		cmocka_unit_test(the_literal_prefix_ends_before_the_first_wildcard),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
