/* Compiled tables against the naive matcher, on random policies and paths. */
#include <string.h>

#include "compile_support.h"
#include "naive_support.h"

#define TEXT_SIZE 256

/* Few names and globs, so that rules meet paths and each other. Some are broken UTF-8. */
static const char *const NAME_PARTS[] = {
	"a",
	"a",
	"a",
	"a",
	"a",
	"b",
	"b",
	"b",
	"b",
	".e",
	"*",
	"\n",
	"[a-b]",
	"{a,b}",
	"\xc3\xa9",
	"\xe2\x82\xac",
	"\xf0\x9f\x99\x82",
	"\xc3",
	"\xa9",
	"\xe2\x82",
	"\xed\xa0",
	"\xe0",
	"\xf4\x90",
	"\xff",
};
static const char *const GLOB_PARTS[] = {
	"a",    "a",    "a",     "b",    "b",           "b",     ".e",      "\\*",
	"*",    "*",    "?",     "?",    "[a-b]",       "[!a]",  "[^.-b]",  "\xc3\xa9",
	"\xa9", "\xc3", "{a,b}", "{,a}", "{a*,{?,.e}}", "{*,b}", "{a,?b,}",
};
static const enum rule_kind KINDS[] = {
	FILES_READ, FILES_LIST, FILES_WRITE,    FILES_WRITE, FILES_READ_ONLY, FILES_DENY,
	EXEC_ALLOW, EXEC_ALLOW, EXEC_LIBRARIES, EXEC_DENY,   NETWORK_UNIX,    AUDIT_QUIET,
};

static void append(char *text, const char *part)
{
	size_t length = strlen(text);

	assert_true(length + strlen(part) < TEXT_SIZE);
	memcpy(text + length, part, strlen(part) + 1);
}

static void append_names(char *path, unsigned count)
{
	while (count-- > 0) {
		append(path, "/");
		do
			append(path, PICK(NAME_PARTS));
		while (dice(4) == 0 && strlen(path) < TEXT_SIZE / 2);
	}
}

static void random_path(char *path, bool directory)
{
	*path = '\0';
	append_names(path, dice(4) + !directory);
	if (!*path)
		append(path, "/");
}

static void append_glob(char *pattern)
{
	for (unsigned parts = dice(3) ? 1 : 2 + dice(2); parts > 0; parts--) {
		const char *part = PICK(GLOB_PARTS);

		if (*part != '*' || pattern[strlen(pattern) - 1] != '*')
			append(pattern, part);
	}
}

static void add_random_pattern(struct strings *list)
{
	static const char *const oddities[] = { "**", "**", "**", ".", "" };
	char pattern[TEXT_SIZE] = "";

	append(pattern, dice(4) ? "" : "**");
	for (unsigned count = dice(20) ? 1 + dice(2) + dice(2) : 0; count > 0; count--) {
		append(pattern, "/");
		if (dice(8))
			append_glob(pattern);
		else
			append(pattern, PICK(oddities));
	}
	strings_add(list, *pattern ? pattern : "/");
}

static struct policy *random_policy(unsigned seed)
{
	struct policy *policy = draft_new();

	dice_seed(seed);
	if (dice(4) == 0)
		strings_add(&policy->own_dirs, dice(2) ? "/a/b" : "/*");
	for (unsigned count = 1 + dice(8); count > 0; count--) {
		struct rule *rule = draft_rule(policy, PICK(KINDS), "random");

		strings_clear(&rule->targets);
		for (unsigned i = dice(5) ? 1 : 2; i > 0; i--)
			add_random_pattern(&rule->targets);
		for (unsigned i = dice(3) ? 0 : 1 + dice(2); i > 0; i--)
			add_random_pattern(&rule->excepts);
		rule->only_files = dice(6) == 0;
		rule->has_digest = rule->kind == EXEC_ALLOW && dice(2);
		rule->unless_made = rule_protects_files(rule) && dice(2);
		rule->only_writes = rule->kind == AUDIT_QUIET && !rule->only_files && dice(3) == 0;
		/* Rules with equal excepts are compiled together. */
		if (policy->rules.count > 1 && dice(4) == 0) {
			strings_clear(&rule->excepts);
			VEC_EACH (except, &rule[-1].excepts)
				strings_add(&rule->excepts, *except);
		}
	}
	return policy;
}

static void expect_same(const struct policy *policy, const char *path, bool directory, int access,
			struct ruling got, struct ruling expected)
{
	if (got.flags & expected.flags & RULING_UNLESS_MADE &&
	    naive_may_stand_for(policy, got.rule, expected.rule, path, directory))
		expected.rule = got.rule;
	if (got.rule == expected.rule && got.flags == expected.flags)
		return;
	draft_print(policy);
	fail_test("%s, access %d: rule %u with flags %u, not rule %u with flags %u", path, access,
		  got.rule, got.flags, expected.rule, expected.flags);
}

static void rulings_agree_with_the_naive_matcher(void **state)
{
	unsigned seen[2 * RULING_UNLESS_MADE] = { 0 };

	(void)state;
	for (unsigned seed = 1; seed <= 600; seed++) {
		AUTO(draft_free_auto) struct policy *policy = random_policy(seed);
		AUTO(tables_free_auto) struct tables *tables = draft_compile(policy);

		for (int i = 0; i < 60; i++) {
			bool directory = dice(2);
			char path[TEXT_SIZE];

			random_path(path, directory);
			for (int access = 0; access < ACCESS_MOVE; access++) {
				struct ruling got =
					tables_judge_path(tables, path, directory, access);

				expect_same(policy, path, directory, access, got,
					    naive_path(policy, path, directory, access));
				seen[got.flags]++;
				expect_same(policy, path, directory, access | AS_MADE,
					    tables_judge_path(tables, path, directory,
							      access | AS_MADE),
					    naive_path(policy, path, directory, access | AS_MADE));
			}
			if (!directory)
				expect_same(policy, path, false, -1,
					    judge_named(tables, KEY_UNIX_PATH, path),
					    naive_unix_path(policy, path));
		}
	}
	assert_true(seen[RULING_ALLOW] > 5000 && seen[RULING_QUIET] > 1000 &&
		    seen[RULING_FIRM] > 500 && seen[RULING_UNLESS_MADE] > 1000);
}

static unsigned traits_beneath(const struct policy *policy, const char *parent, const char *names,
			       bool directory)
{
	AUTO_FREE char *path = xasprintf("%s%s", parent[1] ? parent : "", names);
	unsigned traits = naive_applies(policy, EXEC_DENY, path, directory);

	for (int access = ACCESS_READ; access <= ACCESS_WRITE; access++)
		for (unsigned made = 0; made <= AS_MADE; made += AS_MADE)
			traits = 2 * traits +
				 (naive_path(policy, path, directory, access | made).flags &
				  RULING_ALLOW);
	return traits;
}

static void directories_in_one_class_agree_beneath(void **state)
{
	unsigned alike = 0, unlike = 0;

	(void)state;
	for (unsigned seed = 1001; seed <= 1300; seed++) {
		AUTO(draft_free_auto) struct policy *policy = random_policy(seed);
		AUTO(tables_free_auto) struct tables *tables = draft_compile(policy);

		for (int i = 0; i < 120; i++) {
			char from[TEXT_SIZE], to[TEXT_SIZE], names[TEXT_SIZE] = "";
			bool directory = dice(2);

			random_path(from, true);
			random_path(to, true);
			append_names(names, 1 + dice(3));
			if (tables_judge_path(tables, from, true, ACCESS_MOVE).detail !=
			    tables_judge_path(tables, to, true, ACCESS_MOVE).detail) {
				unlike++;
				continue;
			}
			alike++;
			if (traits_beneath(policy, from, names, directory) !=
			    traits_beneath(policy, to, names, directory)) {
				draft_print(policy);
				fail_test("%s and %s differ at %s", from, to, names);
			}
		}
	}
	assert_true(alike > 5000 && unlike > 5000);
}

static void equal_policies_give_equal_cells(void **state)
{
	(void)state;
	for (unsigned seed = 2001; seed <= 2030; seed++) {
		AUTO(draft_free_auto) struct policy *one = random_policy(seed);
		AUTO(draft_free_auto) struct policy *other = random_policy(seed);
		AUTO(tables_free_auto) struct tables *first = draft_compile(one);
		AUTO(tables_free_auto) struct tables *second = draft_compile(other);

		assert_int_equal(first->count, second->count);
		assert_memory_equal(first->cells, second->cells, first->count * sizeof(union cell));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rulings_agree_with_the_naive_matcher),
		cmocka_unit_test(directories_in_one_class_agree_beneath),
		cmocka_unit_test(equal_policies_give_equal_cells),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
