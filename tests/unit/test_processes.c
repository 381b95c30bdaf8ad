/* The process tree stays a tree, and within its bounds, whatever pids the records have. */
#include <setjmp.h>
#include <stdarg.h>

#include "reports/show/processes.h"
#include "reports/show/values.h"

#undef fail /* cmocka has its own */
#include <cmocka.h>

#define LIMIT 50
#define MOST_ENTRIES (LIMIT + 4096)
#define RECORDS 20000

static uint64_t add(struct processes *tree, uint32_t pid, uint32_t ppid, const char *exe,
		    bool starts)
{
	Bailiff__Event event = BAILIFF__EVENT__INIT;
	Bailiff__Actor actor = BAILIFF__ACTOR__INIT;
	Bailiff__Exec exec = BAILIFF__EXEC__INIT;

	actor.pid = pid;
	actor.ppid = ppid;
	actor.exe = event.target = field_of(exe);
	event.actor = &actor;
	event.verdict = BAILIFF__VERDICT__ALLOWED;
	event.count = 1;
	event.exec = starts ? &exec : NULL;
	return processes_add(tree, &event);
}

/* Returns how many entries it lists or counts as left out. */
static uint64_t finish(struct processes *tree)
{
	uint64_t left_out;
	AUTO(json_decref_auto) json_t *list = processes_finish(tree, &left_out);
	const json_t *entry;
	size_t index;

	assert_in_range(json_array_size(list), 1, MOST_ENTRIES);
	json_array_foreach (list, index, entry) {
		const json_t *parent = processes_find(tree, get_number(entry, "parent"));

		assert_int_equal(!parent, json_is_null(json_object_get(entry, "parent")));
		assert_int_equal(get_number(entry, "depth"),
				 parent ? get_number(parent, "depth") + 1 : 0);
	}
	return json_array_size(list) + left_out;
}

static void test_random_pids(__attribute__((unused)) void **state)
{
	for (unsigned pids = 5; pids < 100000; pids *= 10) {
		struct processes *tree = processes_new(LIMIT);
		uint64_t last = 0;

		srandom(pids);
		processes_set_launched(tree);
		for (int i = 0; i < RECORDS; i++) {
			uint32_t pid = random() % pids, ppid = random() % pids;
			const char *exe = random() % 2 ? "/bin/a" : "/bin/b";
			uint64_t id = add(tree, pid, ppid, exe, random() % 2);

			last = id > last ? id : last;
			if (random() % 20 == 0)
				processes_keep(tree, id);
		}
		/* An entry in a cycle could be reached from no top, and so would be missing. */
		assert_true(finish(tree) >= last);
		processes_free(tree);
	}
}

static void test_an_endless_chain_of_parents(__attribute__((unused)) void **state)
{
	struct processes *tree = processes_new(LIMIT);
	uint64_t id = 0;

	for (uint32_t pid = 2; pid < RECORDS; pid++)
		id = add(tree, pid, pid - 1, "/bin/a", true);
	assert_true(processes_keep(tree, id));
	finish(tree);
	assert_non_null(processes_find(tree, id));
	processes_free(tree);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_random_pids),
		cmocka_unit_test(test_an_endless_chain_of_parents),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
