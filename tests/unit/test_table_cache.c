/* The cache of compiled tables gives what the compiler would, whatever it was asked before. */
#include "compile_support.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "control/rules.h"
#include "control/table_cache.h"
#include "event/fields.h"

#define ROUNDS 600

static char top[] = "/tmp/bailiff-cache-XXXXXX";
static char *dir;

static int make_top(void **state)
{
	(void)state;
	dir = mkdtemp(top) ? xasprintf("%s/tables", top) : NULL;
	return !dir;
}

static int remove_top(void **state)
{
	(void)state;
	free(dir);
	return rmdir(top);
}

static int empty_cache(void **state)
{
	(void)state;
	table_cache_clear(dir);
	return access(dir, F_OK) == 0;
}

static struct tables *through_cache(const struct policy *policy)
{
	AUTO(tables_free_auto) struct tables *compiled = draft_compile(policy);
	struct tables *cached = NULL;
	struct error err;

	assert_int_equal(table_cache_compile(dir, policy, &cached, &err), 0);
	assert_int_equal(cached->count, compiled->count);
	assert_memory_equal(cached->cells, compiled->cells, cached->count * sizeof(union cell));
	if (cached->in_file)
		assert_true(cached->id ==
			    tables_id(compiled->cells, compiled->count * sizeof(union cell)));
	return cached;
}

static struct stat file_of(const struct tables *tables)
{
	struct stat status;

	assert_true(tables->in_file);
	assert_int_equal(fstat(tables->fd, &status), 0);
	return status;
}

static char *path_of(const struct tables *tables)
{
	AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", tables->fd);

	return realpath(link, NULL);
}

static struct policy *reading(const char *path)
{
	struct policy *policy = draft_new();

	draft_rule(policy, FILES_READ, "%s", path);
	return policy;
}

/* From few enough parts that policies recur, and that many differ in one part alone. */
static void cached_tables_are_the_compiled_ones(void **state)
{
	static const enum rule_kind kinds[] = { FILES_READ, FILES_DENY, EXEC_ALLOW };
	static const char *const paths[] = { "/a", "/a/b" };

	(void)state;
	dice_seed(1);
	for (int round = 0; round < ROUNDS; round++) {
		AUTO(draft_free_auto) struct policy *policy = draft_new();
		uint8_t digest = dice(2);

		if (dice(2))
			strings_add(&policy->own_dirs, PICK(paths));
		for (unsigned count = 1 + !dice(4); count > 0; count--) {
			struct rule *rule = draft_rule(policy, PICK(kinds), "%s", PICK(paths));

			if (dice(2))
				strings_add(dice(2) ? &rule->targets : &rule->excepts, "/a/b/c");
			rule->only_files = dice(2);
			rule->has_digest = rule->kind == EXEC_ALLOW && dice(2);
			rule->sha256[DIGEST_SIZE - 1] = digest;
		}
		tables_free(through_cache(policy));
	}
}

static void an_equal_policy_gets_the_same_file(void **state)
{
	AUTO(draft_free_auto) struct policy *policy = reading("/a");
	AUTO(tables_free_auto) struct tables *first = through_cache(policy);
	AUTO(tables_free_auto) struct tables *again = through_cache(policy);

	(void)state;
	assert_int_equal(file_of(first).st_ino, file_of(again).st_ino);
	assert_int_equal(file_of(first).st_mode & 077, 0);
}

static void a_file_that_is_anothers_or_cut_short_is_replaced(void **state)
{
	AUTO(draft_free_auto) struct policy *one = reading("/a"), *other = reading("/b");
	AUTO(tables_free_auto) struct tables *first = through_cache(one);
	AUTO(tables_free_auto) struct tables *second = through_cache(other);
	AUTO_FREE char *name = path_of(first), *other_name = path_of(second);
	const off_t sizes[] = { 0, 3, 100, file_of(first).st_size - 1 };

	(void)state;
	assert_int_equal(rename(other_name, name), 0);
	tables_free(through_cache(one));
	for (size_t i = 0; i < COUNT(sizes); i++) {
		assert_int_equal(truncate(name, sizes[i]), 0);
		tables_free(through_cache(one));
	}
}

static void the_cache_keeps_to_its_size_and_users_keep_their_tables(void **state)
{
	AUTO(draft_free_auto) struct policy *policy = reading("/a");
	AUTO(tables_free_auto) struct tables *held = through_cache(policy);
	AUTO_FREE char *filler = xasprintf("%s/00000000", dir);
	AUTO(draft_free_auto) struct policy *other = reading("/b");
	AUTO_CLOSE int fd = open(filler, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	(void)state;
	assert_int_equal(futimens(held->fd, (struct timespec[2]){ { 1, 0 }, { 1, 0 } }), 0);
	assert_int_equal(ftruncate(fd, TABLE_CACHE_BYTES - file_of(held).st_size * 3 / 2), 0);
	tables_free(through_cache(other));
	assert_int_equal(file_of(held).st_nlink, 0);
	assert_int_equal(access(filler, F_OK), 0);
	assert_true(judge_spelled(held, "/a", ACCESS_READ).flags & RULING_ALLOW);
}

static void a_cache_that_is_unsafe_or_unwritable_is_passed_over(void **state)
{
	AUTO(draft_free_auto) struct policy *policy = reading("/a");
	AUTO(tables_free_auto) struct tables *limited = NULL, *shared = NULL;
	struct rlimit before;

	(void)state;
	assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
	assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 100, before.rlim_max }), 0);
	limited = through_cache(policy);
	assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);
	assert_false(limited->in_file);

	tables_free(through_cache(policy));
	assert_int_equal(chmod(dir, 0777), 0);
	shared = through_cache(policy);
	assert_false(shared->in_file);
}

static void the_agent_finds_a_commands_table_by_its_rules(void **state)
{
	AUTO(draft_free_auto) struct policy *policy = reading("/a");
	AUTO(tables_free_auto) struct tables *own = NULL, *agents = NULL;
	AUTO(policy_free_auto) struct policy *received = NULL;
	AUTO_MESSAGE Bailiff__Rules *rules = NULL;
	struct rule *deny = draft_rule(policy, FILES_DENY, "**/b");
	struct error err;

	(void)state;
	deny->unless_made = deny->only_files = policy->either_case = true;
	strings_add(&deny->excepts, "/a/c");
	draft_rule(policy, AUDIT_QUIET, "/d")->only_writes = true;
	draft_rule(policy, EXEC_ALLOW, "/e")->has_digest = true;
	strings_add(&policy->own_dirs, "/f");
	own = through_cache(policy);
	rules = rules_of_policy(policy);
	assert_int_equal(rules_to_policy(rules, &received, &err), 0);
	agents = through_cache(received);
	assert_int_equal(agents->id, own->id);
	assert_memory_equal(agents->cells, own->cells, own->count * sizeof(union cell));
}

#define TEST(name) cmocka_unit_test_teardown(name, empty_cache)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(cached_tables_are_the_compiled_ones),
		TEST(an_equal_policy_gets_the_same_file),
		TEST(a_file_that_is_anothers_or_cut_short_is_replaced),
		TEST(the_cache_keeps_to_its_size_and_users_keep_their_tables),
		TEST(a_cache_that_is_unsafe_or_unwritable_is_passed_over),
		TEST(the_agent_finds_a_commands_table_by_its_rules),
	};

	return cmocka_run_group_tests(tests, make_top, remove_top);
}
