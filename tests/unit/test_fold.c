/* Which repeats are folded, and that no count is lost or doubled on the way. */
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "event/fields.h"
#include "tests/unit/log_support.h"
#include "workers/log/fold.h"
#include "workers/log/pending_repeats.h"

#define US 1000ull
#define MS 1000000ull
#define SAMPLE "tests/samples/repeats-v1"
#define ALLOWED BAILIFF__VERDICT__ALLOWED
#define DENIED BAILIFF__VERDICT__DENIED

static struct error err;

struct scene {
	struct log_writer *log;
	struct fold fold;
	uint64_t now;
};

static struct scene scene_begin(void)
{
	struct scene scene = { log_must_open(0), .now = NS_PER_SECOND };

	scene.fold.path = xasprintf("%s/repeats", log_state);
	log_put_start(scene.log, "a");
	return scene;
}

static void scene_end(struct scene *scene)
{
	fold_clear(&scene->fold);
	assert_int_equal(access(scene->fold.path, F_OK), -1);
	free(scene->fold.path);
	log_writer_close(scene->log);
}

#define SCENE AUTO(scene_end) struct scene

static void perform(struct scene *scene, uint64_t after, const char *target,
		    Bailiff__Verdict verdict, uint32_t pid)
{
	Bailiff__Event event = log_denial("a", "default");
	Bailiff__Actor actor = BAILIFF__ACTOR__INIT;

	actor.pid = pid;
	actor.ppid = 1;
	event.actor = &actor;
	event.target = field_of(target);
	event.verdict = verdict;
	event.time = scene->now += after;
	assert_int_equal(fold_append(&scene->fold, scene->log, &event), 0);
}

static size_t decisions(struct scene *scene)
{
	assert_int_equal(log_flush(scene->log, &err), 0);
	return log_count_records() - 1;
}

static const Bailiff__Event *decision(struct scene *scene, size_t number,
				      struct log_reader **reader)
{
	const Bailiff__Event *event = NULL;

	assert_true(number <= decisions(scene));
	*reader = log_must_read(NULL);
	while (number--)
		event = log_next_action(*reader, "read");
	return event;
}

TEST(retries_are_folded_ahead_of_the_next_new_operation)
{
	SCENE scene = scene_begin();
	READER reader = NULL;
	const Bailiff__Event *event;

	perform(&scene, US, "/x", DENIED, 7);
	assert_int_equal(decisions(&scene), 1);
	for (int i = 1; i < 5000; i++)
		perform(&scene, US, "/x", DENIED, 7);
	assert_int_equal(decisions(&scene), FOLD_RETRY_BURST);
	perform(&scene, US, "/y", DENIED, 7);
	event = decision(&scene, FOLD_RETRY_BURST + 1, &reader);
	assert_int_equal(event->count, 5000 - FOLD_RETRY_BURST);
	assert_int_equal(event->time, NS_PER_SECOND + (FOLD_RETRY_BURST + 1) * US);
	assert_int_equal(event->last_time, NS_PER_SECOND + 5000 * US);
	assert_true(event->actor->pid == 7 && event->actor->ppid == 1 && !event->mixed_pids);
	assert_memory_equal(log_next_action(reader, "read")->target.data, "/y", 2);
	assert_int_equal(log_live_find(scene.log, "a")->totals.denied, 5001);
}

TEST(honest_repeats_keep_their_own_records)
{
	SCENE scene = scene_begin();

	for (uint32_t pid = 1; pid <= FOLD_BURST; pid++)
		perform(&scene, 0, "/new pids", pid % 2 ? ALLOWED : DENIED, pid);
	for (int i = 0; i < 3 * FOLD_BURST; i++)
		perform(&scene, NS_PER_SECOND / FOLD_RATE, "/one pid", ALLOWED, 7);
	for (int i = 0; i < 100; i++)
		perform(&scene, NS_PER_SECOND / FOLD_RETRY_RATE, "/slow retries", DENIED, 7);
	assert_int_equal(decisions(&scene), 4 * FOLD_BURST + 100);
}

TEST(a_flood_by_new_pids_says_so_and_ends_when_it_slows)
{
	SCENE scene = scene_begin();
	READER reader = NULL;
	const Bailiff__Event *event;

	for (uint32_t pid = 1; pid <= FOLD_BURST + 500; pid++)
		perform(&scene, 0, "/x", ALLOWED, pid);
	perform(&scene, NS_PER_SECOND, "/x", ALLOWED, 9999);
	event = decision(&scene, FOLD_BURST + 1, &reader);
	assert_true(event->count == 500 && event->mixed_pids &&
		    event->actor->pid == FOLD_BURST + 1);
	event = log_next_action(reader, "read");
	assert_true(event->count == 1 && !event->mixed_pids && event->actor->pid == 9999);
}

TEST(counts_are_exact_for_any_mixture)
{
	enum {
		TARGETS = 600,
		OPERATIONS = 40000
	};
	static char text[PENDING_REPEATS_BYTES + 1000];
	static int64_t owed[TARGETS];
	SCENE scene = scene_begin();
	READER reader = NULL;
	const Bailiff__Event *event;
	unsigned seed = 1, spread = 1;

	for (int i = 0; i < OPERATIONS; i++) {
		unsigned target;

		if (i % 2000 == 0)
			spread = 1 + rand_r(&seed) % (i % 8000 ? 60 : TARGETS);
		target = rand_r(&seed) % spread;
		/* Some fill the room for pending repeats, and one would never fit. */
		sprintf(text, "%-*u",
			target == 50 ? PENDING_REPEATS_BYTES
			: target % 4 ? 8
				     : 6000,
			target);
		perform(&scene, rand_r(&seed) % MS, text, DENIED, 7 + (rand_r(&seed) % 500 == 0));
		owed[target]++;
		if (i % 1777 == 0)
			assert_int_equal(fold_release(&scene.fold, scene.log), 0);
		fold_trim(&scene.fold,
			  scene.now + (i % 5 ? 0 : 60 * NS_PER_SECOND * (i % 1777 == 0)));
	}
	assert_int_equal(fold_release(&scene.fold, scene.log), 0);
	assert_in_range(decisions(&scene), TARGETS, OPERATIONS * 3 / 4);
	reader = log_must_read(NULL);
	while (log_read(reader, &event, &err) > 0) {
		AUTO_FREE char *target = field_text(event->target);

		owed[strtoul(target, NULL, 10)] -= (int64_t)event->count;
	}
	for (int target = 0; target < TARGETS; target++)
		assert_int_equal(owed[target], 0);
}

static uint64_t recover_copy(struct scene *scene, const char *file, const char *sandbox_id)
{
	uint64_t before = log_live_find(scene->log, "a")->totals.denied;
	AUTO_FREE char *bytes = NULL;
	size_t size;

	assert_int_equal(file_read(AT_FDCWD, file, PENDING_REPEATS_BYTES, &bytes, &size, &err), 0);
	log_spill("copy", bytes, size);
	for (int agent = 0; agent < 2; agent++)
		pending_repeats_recover(log_path("copy"), sandbox_id, scene->log);
	return log_live_find(scene->log, "a")->totals.denied - before;
}

TEST(the_next_agent_logs_pending_repeats_and_nothing_twice)
{
	SCENE scene = scene_begin();

	for (int i = 0; i < FOLD_RETRY_BURST + 50; i++)
		perform(&scene, US, "/x", DENIED, 7);
	/* The kernel still has the last one. */
	assert_int_equal(recover_copy(&scene, scene.fold.path, "a"), 49);
	fold_confirm(&scene.fold);
	assert_int_equal(recover_copy(&scene, scene.fold.path, "a"), 50);
	assert_int_equal(recover_copy(&scene, scene.fold.path, "another"), 0);
	assert_int_equal(fold_release(&scene.fold, scene.log), 0);
	assert_int_equal(recover_copy(&scene, scene.fold.path, "a"), 0);
	assert_int_equal(recover_copy(&scene, SAMPLE, "a"), 50);
}

TEST(repeats_wait_in_memory_if_no_file_can_be_made)
{
	SCENE scene = scene_begin();

	free(TAKE_AS(scene.fold.path, xasprintf("%s/missing/repeats", log_state)));
	for (int i = 0; i < 100; i++)
		perform(&scene, US, "/x", DENIED, 7);
	assert_int_equal(fold_release(&scene.fold, scene.log), 0);
	assert_int_equal(decisions(&scene), FOLD_RETRY_BURST + 1);
	assert_int_equal(log_live_find(scene.log, "a")->totals.denied, 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LOG_TEST(retries_are_folded_ahead_of_the_next_new_operation),
		LOG_TEST(honest_repeats_keep_their_own_records),
		LOG_TEST(a_flood_by_new_pids_says_so_and_ends_when_it_slows),
		LOG_TEST(counts_are_exact_for_any_mixture),
		LOG_TEST(the_next_agent_logs_pending_repeats_and_nothing_twice),
		LOG_TEST(repeats_wait_in_memory_if_no_file_can_be_made),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
