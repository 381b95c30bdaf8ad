#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include <fcntl.h>
#include <linux/capability.h>
#include <string.h>

#include "base/file.h"
#include "policy/compile/tables.h"
#include "policy/lint/suggest.h"
#include "policy/load/describe.h"
#include "policy/load/load.h"
#include "policy/pattern.h"
#include "policy/units.h"

#define V "version: 1\n"

static int try_load(const char *text, const char *var, struct policy **out, struct error *err)
{
	struct policy_request request = { .name = "p.yaml", .any_workdir = true };
	int result;

	if (var)
		strings_add(&request.vars, var);
	result = policy_load_text(&request, text, strlen(text), out, err);
	strings_clear(&request.vars);
	return result;
}

static struct policy *load(const char *text, const char *var)
{
	struct policy *policy = NULL;
	struct error err = { 0 };

	if (try_load(text, var, &policy, &err) < 0)
		assert_string_equal(err.text, "");
	return policy;
}

static bool can_read(const struct policy *policy, const char *path)
{
	AUTO(tables_free_auto) struct tables *tables = NULL;
	struct error err;

	assert_int_equal(tables_compile(policy, &tables, &err), 0);
	return tables_judge_path(tables, path, false, ACCESS_READ).flags & RULING_ALLOW;
}

static void every_key_is_read(void **state)
{
	AUTO(policy_free_auto) struct policy *policy = NULL;
	const struct limits limits = { 2ull << 30, 1 << 30, 512, 1500, 5400000, 4ull << 30 };
	AUTO_FREE char *text = NULL;
	unsigned kinds = 0, digest_rules = 0;
	struct error err;

	(void)state;
	assert_int_equal(
		file_read(AT_FDCWD, "tests/fuzz/corpus/policy/full.yaml", 4096, &text, NULL, &err),
		0);
	policy = load(text, NULL);
	VEC_EACH (rule, &policy->rules) {
		if (strcmp(rule->origin.file, "p.yaml") == 0)
			kinds |= 1u << rule->kind;
		digest_rules +=
			rule->has_digest && rule->sha256[0] == 0xe3 && rule->sha256[31] == 0x55;
	}
	assert_int_equal(kinds, ((1u << RULE_KIND_COUNT) - 1) & ~(1u << TOOL_PROGRAMS));
	assert_int_equal(digest_rules, 1);
	assert_string_equal(policy->name, "graded-eval");
	assert_string_equal(policy_var(policy, "ANSWERS"), "/srv/tasks/answers");
	assert_memory_equal(&policy->limits, &limits, sizeof(limits));
	assert_int_equal(policy->workspace, WORKSPACE_KEEP);
	assert_string_equal(policy_place_in_home(policy, policy->home_copy.items[1]), "settings");
	assert_int_equal(policy->capabilities, 1u << CAP_NET_BIND_SERVICE);
	assert_int_equal(policy->weakenings, WEAK_MEMFD_EXEC);
	assert_int_equal(policy->audit_files, AUDIT_ALL);
	assert_string_equal(policy->deny_syscalls.items[0], "keyctl");
	assert_string_equal(policy->env_set.items[0], "CI=true");
	assert_int_equal(policy->own_dirs.count, 4);
}

static void faults_name_the_place_and_the_cause(void **state)
{
	static const char *const rows[][3] = {
		{ "", "1:1", "empty" },
		{ "- a\n", "1:1", "keys with values" },
		{ "name: a\n", "1:1", "no version" },
		{ "version: 2\nnew: 1\n", "1:10", "unknown version" },
		{ V "files:\n  wirte: [/a]\n", "3:3", "under \"files\"; did you mean \"write\"?" },
		{ V "Files: {}\n", "2:1", "did you mean \"files\"?" },
		{ V "files: [/a]\n", "2:8", "needs keys" },
		{ V "files: {}\nfiles: {}\n", "3:1",
		  "duplicate key \"files\", first given on line 2" },
		{ V "---\n" V, "3:1", "second YAML document" },
		{ V "files:\n\tread: /a\n", "3:1", "tab" },
		{ V "files:\n  deny:\n    - **/.env\n", "4:8", "starts with * must be in quotes" },
		{ V "files: {deny: [*pem]}\n", "2:16", "starts with * must be in quotes" },
		{ V "network:\n  allow:\n  - [2001:db8::1]:443\n", "4:", "IPv6" },
		{ V "network:\n  allow:\n  - [2001:db8::1]\n", "4:5", "IPv6" },
		{ V "network: {unix: [@bus]}\n", "2:18", "starts with @" },
		{ V "files: {read: [${HOME}/a]}\n", "2:17", "put quotes" },
		{ V "files: {read: [\"/a\\0\"]}\n", "2:16", "NUL" },
		{ V "name: caf\xe9\n", "2:", "UTF-8" },
		{ V "files:\n  deny: /a, /b\n", "3:9", "several rules" },
		{ V "files:\n  deny:\n  - /a\n    /b\n", "4:5", "several rules" },
		{ V "files:\n  deny: /a\xe2\x80\x8b\n", "3:9", "U+200B" },
		{ V "files:\n  deny:\n  - !/a\n", "4:5", "except" },
		{ V "files:\n  deny:\n  -\n", "4:", "needs a value" },
		{ V "files: {deny: '/a '}\n", "2:15", "ends in a space" },
		{ "```yaml\n" V, "1:1", "Markdown" },
		{ V "files: {read: src}\n", "2:15", "$WORKDIR/" },
		{ V "files: {read: ~/a}\n", "2:15", "$USER_HOME" },
		{ V "files: {read: [~]}\n", "2:16", "$USER_HOME" },
		{ V "files:\n  deny: ~\n", "3:9", "$USER_HOME" },
		{ V "files: {read: {path: /a, except: ~}}\n", "2:34", "$USER_HOME" },
		{ V "env: {set: {A: ~/a}}\n", "2:16", "$USER_HOME" },
		{ V "extends: ~/p.yaml\n", "2:10", "~ is not expanded" },
		{ V "network:\n  allow: *\n", "3:", "starts with * must be in quotes" },
		{ V "network:\n  allow:\n  - *.example.com\n",
		  "4:", "starts with * must be in quotes" },
		{ V "network:\n  allow: https://example.com/a\n", "3:10", "write example.com:443" },
		{ V "files: {read: $NONE/a}\n", "2:15", "$NONE is not defined" },
		{ V "vars: {A: }\nfiles: {read: $A/a}\n", "3:15", "--var A=" },
		{ V "vars: {A: ''}\nfiles: {read: $A/a}\n", "3:15", "$A is empty" },
		{ V "vars: {A: $B, B: $A}\nfiles: {read: $A}\n", "2:18", "itself" },
		{ V "vars: {HOME: /a}\n", "2:8", "defines $HOME" },
		{ V "vars: {WORKDIR: /a}\n", "2:8", "defines $WORKDIR" },
		{ V "files: {read: '${A:-/a}'}\n", "2:15", "needs a name" },
		{ V "files: {read: {because: x}}\n", "2:15", "needs \"path\"" },
		{ V "files: {read: {path: /a, sha256: a}}\n", "2:34", "exec.allow" },
		{ V "exec: {allow: {path: /a, sha256: abc}}\n", "2:34", "64 digits" },
		{ V "files: {read: {path: /a, only: dirs}}\n", "2:32", "use files" },
		{ V "network: {deny: {address: 192.0.2.1, only: files}}\n", "2:44", "for paths" },
		{ V "network: {allow: {path: /a}}\n", "2:19", "address" },
		{ V "network: {allow: {address: '*', except: 192.0.2.1}}\n", "2:18", "only names" },
		{ V "audit: {on_loss: drop}\n", "2:18", "count" },
		{ V "mode: enforcing\n", "2:7", "enforce" },
		{ V "process: {allow: user_namespaces}\n", "2:18", "\"user-namespaces\"?" },
		{ V "process: {capabilities: 'chown,kill'}\n", "2:25", "unknown capability" },
		{ V "process: {capabilities: 7}\n", "2:25", "unknown capability" },
		{ V "process: {deny_syscalls: fly}\n", "2:26", "unknown system call" },
		{ V "env: {keep: A=b}\n", "2:13", "env.set" },
		{ V "limits: {memory: 512}\n", "2:18", "from 1M" },
		{ V "limits: {pids: 0}\n", "2:16", "none" },
		{ V "extends: nothing\n", "2:10", "base, " },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		AUTO_FREE char *place = xasprintf("p.yaml:%s", rows[i][1]);
		struct policy *policy = NULL;
		struct error err;

		assert_int_equal(try_load(rows[i][0], NULL, &policy, &err), -1);
		if (strstr(err.text, place) != err.text || !strstr(err.text, rows[i][2]))
			assert_string_equal(err.text, rows[i][0]);
		assert_int_equal(err.code, 0);
		assert_null(policy);
	}
}

static void other_spellings_mean_the_same(void **state)
{
	static const char *const spellings[] = {
		V "files: {read: [/no/a]}\n",
		"\xef\xbb\xbfversion: 1\r\nfiles:\r\n  read:\r\n    - /no/a\r\n",
		"---\nversion: '1'\nfiles: {read: /no//./a/, write: [], deny: }\nexec:\n---\n",
		V "mode: Enforce\nfiles: {read: {path: [/no/a, /no/a/], except: }}\n",
		V "vars: {A: &a /no/, B: *a}\nfiles: {read: '${B}/\\x61'}\n",
		"{\n\t\"version\": 1,\n\t\"files\": {\"read\": [\"\\/no\\/a\"]}\n}",
	};

	(void)state;
	for (size_t i = 0; i < COUNT(spellings); i++) {
		AUTO(policy_free_auto) struct policy *policy = load(spellings[i], NULL);
		AUTO_FREE char *json = policy_json(policy);

		assert_string_equal(json, "{\"audit\":{\"files\":\"first\"},\"files\":{\"read\":"
					  "[\"/no/a\"]},\"mode\":\"enforce\",\"name\":\"p\","
					  "\"version\":1}");
	}
}

static void variables_are_literal(void **state)
{
	AUTO(policy_free_auto)
	struct policy *policy =
		load(V "vars: {A: /unused}\nfiles: {read: [$A/b, '/no/\\$A']}\n", "A=/no/*$B");

	(void)state;
	assert_true(can_read(policy, "/no/*$B/b"));
	assert_false(can_read(policy, "/no/x$B/b"));
	assert_true(can_read(policy, "/no/$A"));
	assert_string_equal(policy->rules.items[0].text, "files.read: $A/b");
}

/* Whatever bytes a path has, its description and its suggested rule name it and nothing else. */
static void any_path_survives_description(void **state)
{
	static const char *const pieces[] = {
		"\xff", "\xfe", "\\", "x", "ff", "$",    "A", "*",        "[",
		"{",    "\n",   "\"", "'", " ",  "\x7f", "é", "\xc2\x85", "\xef\xbf\xbe",
		"😀",    ",",    "#",  ": "
	};
	unsigned seed = 1;

	(void)state;
	for (int round = 0; round < 200; round++) {
		char var[64] = "A=/no/a", *end = var + strlen(var);
		AUTO(policy_free_auto) struct policy *first = NULL, *second = NULL, *third = NULL;
		AUTO_FREE char *json = NULL, *again = NULL, *yaml = NULL, *rule = NULL;
		AUTO_FREE char *target = NULL;
		size_t size;
		FILE *out;

		for (int i = 0; i < 6; i++)
			end = stpcpy(end, pieces[rand_r(&seed) % COUNT(pieces)]);
		first = load(V "files: {read: $A}\nenv: {set: {B: $A}}\n", var);
		json = policy_json(first);
		second = load(json, NULL);
		out = open_memstream(&yaml, &size);
		policy_print(first, out);
		fclose(out);
		third = load(yaml, NULL);
		again = policy_json(third);
		target = pattern_escape(var + 2);
		assert_string_equal(second->rules.items[0].targets.items[0], target);
		assert_string_equal(second->env_set.items[0], "B=[redacted]");
		assert_string_equal(third->env_set.items[0] + 2, var + 2);
		assert_string_equal(again, json);
		rule = suggest_path(ACCESS_READ, var + 2);
		if (!strchr(rule, '\''))
			assert_non_null(strstr(yaml, rule + strlen("files.read: ")));
	}
}

static void eval_lets_directories_be_renamed(void **state)
{
	static const char *const names[] = { "/job/build", "/job/a/b/c", "/job/.env" };
	static const char *const special[] = { "/job/.kube", "/job/.git" };
	AUTO(policy_free_auto) struct policy *policy = load(V "extends: eval\n", "WORKDIR=/job");
	AUTO(tables_free_auto) struct tables *tables = NULL;
	struct error err;
	uint32_t class;

	(void)state;
	assert_int_equal(tables_compile(policy, &tables, &err), 0);
	class = tables_judge_path(tables, "/job/src", true, ACCESS_MOVE).detail;
	for (size_t i = 0; i < COUNT(names); i++)
		assert_int_equal(tables_judge_path(tables, names[i], true, ACCESS_MOVE).detail,
				 class);
	for (size_t i = 0; i < COUNT(special); i++)
		assert_int_not_equal(
			tables_judge_path(tables, special[i], true, ACCESS_MOVE).detail, class);
}

static void quantities(void **state)
{
	static const struct {
		enum quantity kind;
		const char *text;
		uint64_t value; /* 0 if it is refused */
	} rows[] = {
		{ QUANTITY_BYTES, "2G", 2ull << 30 },
		{ QUANTITY_BYTES, "1.5 GiB", 3 << 29 },
		{ QUANTITY_BYTES, "512mb", 512 << 20 },
		{ QUANTITY_BYTES, "4096", 4096 },
		{ QUANTITY_BYTES, "1,5G", 0 },
		{ QUANTITY_BYTES, "1G2M", 0 },
		{ QUANTITY_BYTES, "-1", 0 },
		{ QUANTITY_BYTES, "18446744073709551617T", 0 },
		{ QUANTITY_MILLISECONDS, "90", 90000 },
		{ QUANTITY_MILLISECONDS, "1h 30m", 5400000 },
		{ QUANTITY_MILLISECONDS, "10 minutes", 600000 },
		{ QUANTITY_MILLISECONDS, "2 weeks", 1209600000 },
		{ QUANTITY_MILLISECONDS, "250ms", 250 },
		{ QUANTITY_MILLISECONDS, ".5s", 500 },
		{ QUANTITY_MILLISECONDS, "1h30", 0 },
		{ QUANTITY_MILLISECONDS, "1:30", 0 },
		{ QUANTITY_MILLISECONDS, "1m1h", 0 },
		{ QUANTITY_THOUSANDTHS, "0.5", 500 },
		{ QUANTITY_THOUSANDTHS, "250m", 250 },
		{ QUANTITY_COUNT, "1.000", 0 },
		{ QUANTITY_COUNT, "", 0 },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(rows); i++) {
		AUTO_FREE char *text = quantity_format(rows[i].kind, rows[i].value);
		uint64_t value = 0, again = 1;
		struct error err;

		assert_int_equal(quantity_parse(rows[i].kind, rows[i].text, &value, &err),
				 rows[i].value ? 0 : -1);
		assert_int_equal(value, rows[i].value);
		assert_int_equal(quantity_parse(rows[i].kind, text, &again, &err), 0);
		assert_int_equal(again, rows[i].value);
	}
}

static void every_reason_has_a_name(void **state)
{
	(void)state;
	for (unsigned rule = 0; rule < RULE_BUILT_IN_COUNT; rule++)
		assert_string_not_equal(reason_name(rule), "unknown");
	assert_string_equal(reason_name(RULE_BUILT_IN_COUNT), "unknown");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_key_is_read),
		cmocka_unit_test(faults_name_the_place_and_the_cause),
		cmocka_unit_test(other_spellings_mean_the_same),
		cmocka_unit_test(variables_are_literal),
		cmocka_unit_test(any_path_survives_description),
		cmocka_unit_test(eval_lets_directories_be_renamed),
		cmocka_unit_test(quantities),
		cmocka_unit_test(every_reason_has_a_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
