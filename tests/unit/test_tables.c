/* Precedence, digest rules, renames and the limits of the compiler. */
#include <string.h>

#include "compile_support.h"
#include "policy/load/load.h"

#define RULE(index) (RULE_FIRST + (index))

static struct policy *workspace(void)
{
	struct policy *policy = draft_new();

	strings_add(&policy->own_dirs, "/w/var/state");
	strings_add(&draft_rule(policy, FILES_DENY, "**/.env")->excepts, "/w/fixtures");
	draft_rule(policy, FILES_READ_ONLY, "/w/.git/hooks");
	draft_rule(policy, FILES_WRITE, "/w");
	draft_rule(policy, FILES_LIST, "/srv");
	draft_rule(policy, EXEC_ALLOW, "/usr/bin");
	draft_rule(policy, EXEC_LIBRARIES, "/usr/lib");
	draft_rule(policy, EXEC_DENY, "/{usr,w}/bin/curl");
	draft_rule(policy, FILES_DENY, "**/*.key")->only_files = true;
	draft_rule(policy, FILES_READ, "/w/docs");
	strings_add(&draft_rule(policy, AUDIT_QUIET, "/etc")->targets, "/w/var");
	draft_rule(policy, FILES_READ_ONLY, "/opt");
	draft_rule(policy, FILES_WRITE, "/tmp");
	draft_rule(policy, FILES_WRITE, "/w/own-rule");
	return policy;
}

static void deny_beats_read_only_which_beats_grants(void **state)
{
	static const struct {
		const char *path;
		enum access access;
		unsigned rule, flags;
	} cases[] = {
		{ "/w/a", ACCESS_WRITE, RULE(2), RULING_ALLOW },
		{ "/w/a", ACCESS_READ, RULE(2), RULING_ALLOW },
		{ "/w/a", ACCESS_EXEC, RULE_DEFAULT, 0 },
		{ "/w/docs/a", ACCESS_READ, RULE(8), RULING_ALLOW },
		{ "/w/docs/a", ACCESS_WRITE, RULE(2), RULING_ALLOW },
		{ "/w/.git/hooks/a", ACCESS_WRITE, RULE(1), 0 },
		{ "/w/.git/hooks/a", ACCESS_READ, RULE(2), RULING_ALLOW },
		{ "/w/.git/hooks/.env", ACCESS_WRITE, RULE(0), 0 },
		{ "/opt/a", ACCESS_READ, RULE_DEFAULT, 0 },
		{ "/opt/a", ACCESS_WRITE, RULE(10), 0 },
		{ "/w/fixtures/a/.env", ACCESS_READ, RULE(2), RULING_ALLOW },
		{ "/w/fixtures/a.key", ACCESS_READ, RULE(7), 0 },
		{ "/w/.env/a.key", ACCESS_READ, RULE(7), 0 },
		{ "/w/a.key/", ACCESS_LIST, RULE(2), RULING_ALLOW },
		{ "/w/a.key/b", ACCESS_READ, RULE(2), RULING_ALLOW },
		{ "/srv/", ACCESS_LIST, RULE(3), RULING_ALLOW },
		{ "/srv/a/", ACCESS_LIST, RULE_DEFAULT, 0 },
		{ "/srv", ACCESS_READ, RULE_DEFAULT, 0 },
		{ "/usr/bin/git", ACCESS_EXEC, RULE(4), RULING_ALLOW },
		{ "/usr/bin/.env", ACCESS_EXEC, RULE(0), 0 },
		{ "/usr/bin/curl", ACCESS_MAP, RULE(6), 0 },
		{ "/usr/bin/curl", ACCESS_READ, RULE(4), RULING_ALLOW },
		{ "/usr/lib/a.so", ACCESS_MAP, RULE(5), RULING_ALLOW },
		{ "/usr/lib/a.so", ACCESS_EXEC, RULE_DEFAULT, 0 },
		{ "/etc/a", ACCESS_READ, RULE_DEFAULT, RULING_QUIET },
		{ "/etc/.env", ACCESS_READ, RULE(0), RULING_QUIET },
		{ "/w/var/a", ACCESS_READ, RULE(2), RULING_ALLOW },
		{ "/w/var/state/", ACCESS_LIST, RULE_OWN_STATE, RULING_FIRM },
		{ "/w/var/state/.env", ACCESS_READ, RULE_OWN_STATE, RULING_FIRM },
		{ "/w/var/state/", ACCESS_MOVE, RULE_OWN_STATE, RULING_FIRM },
		{ "/w/var/", ACCESS_MOVE, RULE_OWN_STATE, RULING_FIRM },
		{ "/", ACCESS_MOVE, RULE_OWN_STATE, RULING_FIRM },
		{ "/w/var/state2/", ACCESS_MOVE, RULE_DEFAULT, 0 },
		{ "/w//a", ACCESS_READ, RULE_CANNOT_JUDGE, 0 },
		{ "/w/deep/er//a", ACCESS_READ, RULE_CANNOT_JUDGE, 0 },
		{ "/etc/deep//a", ACCESS_READ, RULE_CANNOT_JUDGE, 0 },
		{ "w/a", ACCESS_READ, RULE_DEFAULT, 0 },
	};
	AUTO(draft_free_auto) struct policy *policy = workspace();
	AUTO(tables_free_auto) struct tables *tables = draft_compile(policy);

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct ruling ruling = judge_spelled(tables, cases[i].path, cases[i].access);

		if (ruling.rule != cases[i].rule || ruling.flags != cases[i].flags)
			fail_test("%s, access %d: rule %u, flags %u", cases[i].path,
				  cases[i].access, ruling.rule, ruling.flags);
	}
}

static void directories_move_when_nothing_beneath_changes(void **state)
{
	static const struct {
		const char *from, *to;
		bool alike;
	} cases[] = {
		{ "/w/a/", "/w/b/c/", true },
		{ "/w/a/", "/tmp/a/", true },
		{ "/w/a/", "/w/own-rule/", true },
		{ "/w/a/", "/w/docs/", true },
		{ "/w/a/", "/w/a.key/", true },
		{ "/w/a/", "/w/.git/objects/", true },
		{ "/w/fixtures/", "/w/fixtures/a/", true },
		{ "/srv/", "/none/", true },
		{ "/w/a/", "/w/.git/", false },
		{ "/w/a/", "/w/.git/hooks/", false },
		{ "/w/a/", "/w/fixtures/a/", false },
		{ "/w/a/", "/w/.env/", false },
		{ "/w/a/", "/w/bin/", false },
		{ "/w/a/", "/w/", false },
	};
	AUTO(draft_free_auto) struct policy *policy = workspace();
	AUTO(tables_free_auto) struct tables *tables = draft_compile(policy);

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++)
		if ((judge_spelled(tables, cases[i].from, ACCESS_MOVE).detail ==
		     judge_spelled(tables, cases[i].to, ACCESS_MOVE).detail) != cases[i].alike)
			fail_test("%s and %s", cases[i].from, cases[i].to);
}

/* A path that was handed over needs two outcomes, and either may be the one that is cut off. */
static void a_table_cut_short_rules_the_same_or_denies(void **state)
{
	static const char *const paths[] = { "/w/a/b", "/w/a/.env", "/w/.git/hooks/a/b",
					     "/w/own-rule/a/b" };
	AUTO(draft_free_auto) struct policy *policy = workspace();
	AUTO(tables_free_auto) struct tables *tables = draft_compile(policy);

	(void)state;
	for (size_t i = 0; i < COUNT(paths); i++) {
		struct ruling whole = judge_spelled(tables, paths[i], ACCESS_WRITE);

		for (struct tables cut = *tables; cut.count-- > 0;) {
			struct ruling ruling = judge_spelled(&cut, paths[i], ACCESS_WRITE);

			if (ruling.rule != RULE_CANNOT_JUDGE || ruling.flags)
				assert_memory_equal(&ruling, &whole, sizeof(ruling));
		}
	}
}

static struct rule *add_digest_rule(struct policy *policy, const char *pattern, int byte)
{
	struct rule *rule = draft_rule(policy, EXEC_ALLOW, "%s", pattern);

	rule->has_digest = true;
	memset(rule->sha256, byte, DIGEST_SIZE);
	return rule;
}

static void expect_refusal(const struct policy *policy, const char *place, const char *reason)
{
	struct tables *tables = NULL;
	struct error err;

	assert_int_equal(tables_compile(policy, &tables, &err), -1);
	assert_null(tables);
	assert_mentions(err.text, reason);
	err.text[strlen(place)] = '\0';
	assert_string_equal(err.text, place);
}

static void a_digest_rule_holds_whatever_else_allows(void **state)
{
	AUTO(draft_free_auto) struct policy *policy = draft_new();
	AUTO(tables_free_auto) struct tables *tables = NULL;

	(void)state;
	add_digest_rule(policy, "/bin/git", 0xaa);
	strings_add(&add_digest_rule(policy, "/bin/g*", 0xbb)->excepts, "/bin/git");
	add_digest_rule(policy, "/bin/gcc", 0xbb);
	draft_rule(policy, EXEC_ALLOW, "/bin");
	tables = draft_compile(policy);
	for (int access = ACCESS_EXEC; access <= ACCESS_MAP; access++) {
		struct ruling ruling = judge_spelled(tables, "/bin/git", access);

		assert_int_equal(ruling.rule, RULE(0));
		assert_in_range(ruling.detail, 1, tables->count - 4);
		assert_memory_equal(&tables->cells[ruling.detail], policy->rules.items[0].sha256,
				    DIGEST_SIZE);
		assert_int_equal(judge_spelled(tables, "/bin/sh", access).detail, 0);
	}
	assert_int_equal(judge_spelled(tables, "/bin/git", ACCESS_READ).detail, 0);

	/* Beneath a digest rule's directory, the digest comes from the base. */
	assert_int_equal(judge_spelled(tables, "/bin/git/a/b", ACCESS_EXEC).detail,
			 judge_spelled(tables, "/bin/git", ACCESS_EXEC).detail);

	add_digest_rule(policy, "/bin/gi?", 0xbb);
	draft_rule(policy, FILES_DENY, "/bin");
	expect_refusal(policy, "test.yaml:5:5: ", "test.yaml:1:5");
}

static void an_empty_policy_allows_nothing(void **state)
{
	AUTO(draft_free_auto) struct policy *policy = draft_new();
	AUTO(tables_free_auto) struct tables *tables = draft_compile(policy);

	(void)state;
	for (int access = 0; access < ACCESS_COUNT; access++)
		assert_int_equal(judge_spelled(tables, "/", access).flags, 0);
	assert_int_equal(judge_listen(tables, KEY_TCP, 80).flags, 0);
	assert_int_equal(tables_judge_key(tables, "", 0).flags, 0);
}

static void the_longest_path_is_judged(void **state)
{
	AUTO(draft_free_auto) struct policy *policy = draft_new();
	AUTO(tables_free_auto) struct tables *tables = NULL;
	char path[PATH_LIMIT + 2] = "";

	(void)state;
	for (size_t i = 0; i < PATH_LIMIT; i++)
		path[i] = i % 4 ? 'a' : '/';
	draft_rule(policy, FILES_READ, "/");
	draft_rule(policy, FILES_DENY, "%s", path);
	tables = draft_compile(policy);
	assert_int_equal(tables_judge_path(tables, path, true, ACCESS_LIST).rule, RULE(1));
	path[PATH_LIMIT - 1] = 'b';
	assert_int_equal(tables_judge_path(tables, path, false, ACCESS_READ).rule, RULE(0));
	path[PATH_LIMIT] = 'b';
	assert_int_equal(tables_judge_path(tables, path, false, ACCESS_READ).rule,
			 RULE_PATH_TOO_LONG);
}

static void every_path_rule_holds_at_the_limit(void **state)
{
	AUTO(draft_free_auto) struct policy *policy = draft_new();
	AUTO(tables_free_auto) struct tables *tables = NULL;

	(void)state;
	dice_seed(1);
	draft_rule(policy, FILES_DENY, "**/.env");
	for (int i = 1; i < POLICY_RULE_LIMIT; i++)
		draft_rule(policy, FILES_READ, "/srv/%d/%06x", i, dice(1 << 24));
	tables = draft_compile(policy);
	for (int i = 1; i < POLICY_RULE_LIMIT; i++) {
		AUTO_FREE char *secret = xasprintf("%s/.env", policy->rules.items[i].text);

		assert_int_equal(
			judge_spelled(tables, policy->rules.items[i].text, ACCESS_READ).rule,
			RULE(i));
		assert_int_equal(judge_spelled(tables, secret, ACCESS_READ).rule, RULE(0));
	}
	draft_rule(policy, FILES_READ, "/one/more");
	expect_refusal(policy, "test.yaml:20001:5: ", "at most 20000 rules");
}

static struct policy *extending(const char *parents)
{
	AUTO_FREE char *text = xasprintf("version: 1\nextends: [%s]\n", parents);
	struct policy_request request = { .name = "test.yaml" };
	struct policy *policy = NULL;
	struct error err;

	strings_add(&request.vars, "WORKDIR=/srv/jobs/one");
	if (policy_load_text(&request, text, strlen(text), &policy, &err) < 0)
		fail_test("%s", err.text);
	strings_clear(&request.vars);
	return policy;
}

/* A sandbox may cost 256 KiB, of which about 32 are not its table. */
static void shipped_policies_have_small_tables(void **state)
{
	static const struct {
		const char *parents;
		size_t kib;
	} cases[] = { { "eval", 128 }, { "eval, python", 180 }, { "ci-runner", 200 } };

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		AUTO(policy_free_auto) struct policy *policy = extending(cases[i].parents);
		AUTO(tables_free_auto) struct tables *tables = draft_compile(policy);

		assert_in_range(tables->count * sizeof(union cell) >> 10, 1, cases[i].kib);
	}
}

static void eval_takes_many_denies_of_a_word_in_any_name(void **state)
{
	static const char *const words[] = { "secret",  "token",  "passw",  "credential",
					     "private", "apikey", "answer", "solution",
					     "backup",  "dump" };
	AUTO(policy_free_auto) struct policy *policy = extending("eval");
	AUTO(tables_free_auto) struct tables *tables = NULL;
	size_t first = policy->rules.count;

	(void)state;
	for (size_t i = 0; i < COUNT(words); i++)
		draft_rule(policy, FILES_DENY, "**/*%s*", words[i]);
	tables = draft_compile(policy);
	for (size_t i = 0; i < COUNT(words); i++) {
		AUTO_FREE char *path = xasprintf("/srv/jobs/one/my-%ss/a", words[i]);

		assert_int_equal(judge_spelled(tables, path, ACCESS_READ).rule, RULE(first + i));
	}
	assert_true(judge_spelled(tables, "/srv/jobs/one/secre/t", ACCESS_READ).flags &
		    RULING_ALLOW);
}

static void eval_takes_rules_up_to_the_limit(void **state)
{
	AUTO(policy_free_auto) struct policy *policy = extending("eval");
	AUTO(tables_free_auto) struct tables *tables = NULL;
	size_t first = policy->rules.count;

	(void)state;
	while (policy->rules.count < POLICY_RULE_LIMIT)
		draft_rule(policy, FILES_READ, "/data/%zu", policy->rules.count);
	tables = draft_compile(policy);
	for (size_t i = first; i < POLICY_RULE_LIMIT; i++) {
		AUTO_FREE char *plain = xasprintf("/data/%zu/a/.sshx", i);
		AUTO_FREE char *secret = xasprintf("/data/%zu/a/.ssh/key", i);
		struct ruling denial = judge_spelled(tables, secret, ACCESS_READ);

		assert_int_equal(judge_spelled(tables, plain, ACCESS_READ).rule, RULE(i));
		assert_int_equal(denial.flags, RULING_UNLESS_MADE);
		assert_mentions(policy_rule(policy, denial.rule)->text, "ssh");
	}
}

static void every_address_rule_holds_at_the_limit(void **state)
{
	AUTO(draft_free_auto) struct policy *policy = draft_new();
	AUTO(tables_free_auto) struct tables *tables = NULL;

	(void)state;
	for (int i = 0; i < POLICY_RULE_LIMIT; i++)
		draft_rule(policy, NETWORK_ALLOW, "10.%d.%d.128/25:443", i / 256, i % 256);
	tables = draft_compile(policy);
	for (int i = 0; i < POLICY_RULE_LIMIT; i++) {
		uint8_t key[] = {
			KEY_IPV4, KEY_TCP, 10, i / 256, i % 256, 200, 443 / 256, 443 % 256
		};

		assert_int_equal(tables_judge_key(tables, key, sizeof(key)).rule, RULE(i));
		key[5] = 100;
		assert_int_equal(tables_judge_key(tables, key, sizeof(key)).rule, RULE_DEFAULT);
	}
}

/* If states remembered every rule that had matched, these would need 2^40 of them. */
static void rules_that_have_lost_are_forgotten(void **state)
{
	AUTO(draft_free_auto) struct policy *policy = draft_new();
	AUTO(tables_free_auto) struct tables *tables = NULL;

	(void)state;
	draft_rule(policy, FILES_WRITE, "/w");
	for (int i = 0; i < 40; i++)
		draft_rule(policy, FILES_DENY, "**/secret%d", i);
	tables = draft_compile(policy);
	assert_true(tables->count * sizeof(union cell) < 64 << 10);
	assert_int_equal(judge_spelled(tables, "/w/secret7/secret31/secret2", ACCESS_READ).rule,
			 RULE(32));
}

static void a_pattern_that_blows_up_takes_the_blame(void **state)
{
	AUTO(draft_free_auto) struct policy *policy = workspace();

	(void)state;
	draft_rule(policy, FILES_DENY, "**/*a????????????????????????");
	draft_rule(policy, FILES_READ, "/usr/share");
	expect_refusal(policy, "test.yaml:14:5: ", "ceiling (32 MiB");
}

static void patterns_that_blow_up_together_are_refused(void **state)
{
	AUTO(draft_free_auto) struct policy *policy = draft_new();

	(void)state;
	for (int i = 0; i < 100; i++)
		draft_rule(policy, FILES_DENY, "**/a%d/**/b%d", i, i);
	expect_refusal(policy, "test.yaml:", "a directory in place of \"**\"");
}

static void rows_past_the_cell_limit_are_refused(void **state)
{
	AUTO(draft_free_auto) struct policy *policy = draft_new();

	(void)state;
	for (int i = 0; i < POLICY_RULE_LIMIT; i++)
		draft_rule(policy, NETWORK_ALLOW, "10.%d.%d.128/25:128-32895", i / 256, i % 256);
	expect_refusal(policy, "test.yaml:", "ceiling (32 MiB");
}

static void braces_are_never_expanded(void **state)
{
	AUTO(draft_free_auto) struct policy *policy = draft_new();
	AUTO(tables_free_auto) struct tables *tables = NULL;
	char pattern[1 + 200 * 5 + 1] = "/", path[1 + 200 + 1] = "/";

	(void)state;
	for (size_t i = 0; i < 200; i++) {
		memcpy(pattern + 1 + 5 * i, "{a,b}", sizeof("{a,b}"));
		path[1 + i] = i % 3 ? 'a' : 'b';
	}
	draft_rule(policy, FILES_READ, "%s", pattern);
	tables = draft_compile(policy);
	assert_int_equal(judge_spelled(tables, path, ACCESS_READ).flags, RULING_ALLOW);
	path[200] = 'c';
	assert_int_equal(judge_spelled(tables, path, ACCESS_READ).flags, 0);
}

static void a_bad_rule_is_refused_with_its_place(void **state)
{
	AUTO(draft_free_auto) struct policy *policy = draft_new();

	(void)state;
	draft_rule(policy, FILES_READ, "/usr");
	strings_add(&draft_rule(policy, NETWORK_DENY, "0.0.0.0/0")->excepts, "192.0.2.300");
	expect_refusal(policy, "test.yaml:2:5: ", "not an IPv4 address");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(deny_beats_read_only_which_beats_grants),
		cmocka_unit_test(directories_move_when_nothing_beneath_changes),
		cmocka_unit_test(a_table_cut_short_rules_the_same_or_denies),
		cmocka_unit_test(a_digest_rule_holds_whatever_else_allows),
		cmocka_unit_test(an_empty_policy_allows_nothing),
		cmocka_unit_test(the_longest_path_is_judged),
		cmocka_unit_test(every_path_rule_holds_at_the_limit),
		cmocka_unit_test(shipped_policies_have_small_tables),
		cmocka_unit_test(eval_takes_many_denies_of_a_word_in_any_name),
		cmocka_unit_test(eval_takes_rules_up_to_the_limit),
		cmocka_unit_test(every_address_rule_holds_at_the_limit),
		cmocka_unit_test(rules_that_have_lost_are_forgotten),
		cmocka_unit_test(a_pattern_that_blows_up_takes_the_blame),
		cmocka_unit_test(patterns_that_blow_up_together_are_refused),
		cmocka_unit_test(rows_past_the_cell_limit_are_refused),
		cmocka_unit_test(braces_are_never_expanded),
		cmocka_unit_test(a_bad_rule_is_refused_with_its_place),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
