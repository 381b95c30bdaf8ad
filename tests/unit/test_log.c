/* The log while nothing goes wrong with its files. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "log/store/segment.h"
#include "tests/unit/log_support.h"

static struct error err;

TEST(a_missing_log_is_enoent)
{
	struct log_reader *reader;

	assert_int_equal(log_reader_open(log_state, NULL, &reader, &err), -1);
	assert_int_equal(err.code, ENOENT);
	assert_int_equal(mkdir(log_path(""), 0700), 0);
	assert_int_equal(log_reader_open(log_state, NULL, &reader, &err), -1);
	assert_int_equal(err.code, ENOENT);
}

TEST(the_log_is_private_and_has_one_writer)
{
	static const char *const files[] = { "", "0000000001.log.zst", "0000000002.log" };
	struct log_writer *writer = log_must_open(1), *second;
	struct stat status;

	assert_int_equal(log_writer_open(state_access_new(log_state), 0, &second, &err), -1);
	assert_int_equal(err.code, EWOULDBLOCK);
	log_put_denials(writer, "", 2);
	log_writer_close(writer);
	assert_int_equal(log_count_files("*"), 2);
	for (size_t i = 0; i < COUNT(files); i++) {
		assert_int_equal(stat(log_path(files[i]), &status), 0);
		assert_int_equal(status.st_mode & 0777, i ? 0640 : 0700);
	}
}

TEST(totals_survive_restarts_and_new_segments)
{
	static const struct {
		const char *type, *rule;
		Bailiff__Verdict verdict;
		bool quiet;
		uint64_t count;
	} rows[] = {
		{ "file", "files.read: /usr", BAILIFF__VERDICT__ALLOWED, false, 0 },
		{ "file", "default", BAILIFF__VERDICT__DENIED, false, 20 },
		{ "net", "default", BAILIFF__VERDICT__DENIED, true, 300 },
		{ "exec", "default", BAILIFF__VERDICT__WOULD_DENY, false, 4000 },
		{ "loss", "", BAILIFF__VERDICT__NO_VERDICT, false, 50000 },
	};
	WRITER writer = log_must_open(120);
	READER reader = NULL;
	const Bailiff__Event *end;
	const Bailiff__Totals *totals;

	log_put_start(writer, "a");
	for (size_t i = 0; i < COUNT(rows); i++) {
		Bailiff__Event event = log_denial("a", rows[i].rule);

		event.type = (char *)rows[i].type;
		event.verdict = rows[i].verdict;
		event.quiet = rows[i].quiet;
		event.count = rows[i].count;
		assert_int_equal(log_append(writer, &event, &err), 0);
		assert_int_equal(event.sandbox_seq, i + 2);
		assert_true(event.time > 0);
		assert_string_equal(event.sandbox, "");
		log_writer_close(writer);
		writer = log_must_open(120);
	}
	assert_int_equal(log_live_find(writer, "a")->totals.denied, 320);
	log_put_end(writer, "a");
	assert_null(log_live_next(writer, NULL));
	assert_int_equal(log_flush(writer, &err), 0);

	reader = log_must_read(NULL);
	end = log_next_action(reader, "end");
	totals = end->end->totals;
	assert_string_equal(end->sandbox, "name-a");
	assert_memory_equal(end->policy_digest.data, "a digest", 8);
	assert_int_equal(totals->allowed, 1);
	assert_int_equal(totals->denied, 320);
	assert_int_equal(totals->would_deny, 4000);
	assert_int_equal(totals->quiet, 300);
	assert_int_equal(totals->lost, 50000);
	assert_int_equal(totals->n_hits, 2);
	assert_string_equal(totals->hits[1]->rule, "default");
	assert_int_equal(totals->hits[1]->count, 4320);
	assert_true(log_reader_position(reader).segment > 2);
}

TEST(a_refused_record_changes_nothing)
{
	WRITER writer = log_must_open(0);
	AUTO_FREE uint8_t *huge = xcalloc(RECORD_LIMIT, 1);
	Bailiff__SandboxStart start = BAILIFF__SANDBOX_START__INIT;
	Bailiff__Event events[] = { log_denial("unknown", "r"), log_denial("ended", "r"),
				    log_denial("a", "r"), log_denial("", "r"),
				    log_denial("a", "r") };
	struct log_position before;

	events[2].start = events[3].start = &start;
	events[4].target = (ProtobufCBinaryData){ RECORD_LIMIT, huge };
	log_put_start(writer, "a");
	log_put_start(writer, "ended");
	log_put_end(writer, "ended");
	before = log_writer_position(writer);
	for (size_t i = 0; i < COUNT(events); i++) {
		assert_int_equal(log_append(writer, &events[i], &err), -1);
		assert_int_equal(events[i].seq, 0);
	}
	assert_int_equal(log_writer_position(writer).offset, before.offset);
	assert_int_equal(log_live_find(writer, "a")->totals.denied, 0);
}

TEST(a_reader_starts_from_any_position)
{
	struct log_position positions[41];
	struct log_writer *writer = log_must_open(500);

	for (size_t i = 0; i < COUNT(positions); i++) {
		positions[i] = log_writer_position(writer);
		log_put_denials(writer, "", i + 1 < COUNT(positions));
	}
	log_writer_close(writer);
	assert_true(log_count_files("*.zst") > 2);
	for (size_t i = 0; i < COUNT(positions); i++) {
		READER reader = log_must_read(&positions[i]);

		assert_int_equal(log_drain(reader), COUNT(positions) - 1 - i);
	}
}

static void *write_many(void *writer)
{
	struct error ignored;

	for (int i = 0; i < 100; i++) {
		log_put_denials(writer, "", 30);
		log_flush(writer, &ignored);
	}
	return NULL;
}

TEST(a_reader_keeps_up_with_rotation_and_compression)
{
	WRITER writer = log_must_open(4000);
	READER reader = log_must_read(NULL);
	pthread_t thread;
	size_t count = 0;

	alarm(60);
	assert_int_equal(pthread_create(&thread, NULL, write_many, writer), 0);
	while (count < 3000)
		count += log_drain(reader);
	pthread_join(thread, NULL);
	alarm(0);
	assert_int_equal(count + log_drain(reader), 3000);
}

TEST(the_most_sandboxes_and_rules_are_restated)
{
	enum {
		SANDBOXES = 4096,
		RULES = 20000
	};
	WRITER writer = log_must_open(0);
	READER reader = NULL;
	AUTO(strings_clear) struct strings rules = { 0 };
	AUTO_FREE uint8_t *policy = xcalloc(4 << 20, 1);
	Bailiff__SandboxStart start = BAILIFF__SANDBOX_START__INIT;
	Bailiff__Event event = log_denial("large", "");
	const struct live_sandbox *live;
	char id[16];

	for (int i = 0; i < RULES; i++)
		VEC_PUSH(&rules, xasprintf("files.read: /%0180d", i));
	start.policy = (ProtobufCBinaryData){ 4 << 20, policy };
	start.rules = rules.items;
	start.n_rules = rules.count;
	event.start = &start;
	assert_int_equal(log_append(writer, &event, &err), 0);
	for (int i = 1; i < SANDBOXES; i++) {
		snprintf(id, sizeof(id), "%d", i);
		log_put_start(writer, id);
	}
	for (int i = 0; i < 3 * RULES; i++) {
		event = log_denial("large", rules.items[i % RULES]);
		assert_int_equal(log_append(writer, &event, &err), 0);
	}
	assert_int_equal(log_writer_position(writer).segment, 3);
	log_writer_close(writer);

	writer = log_must_open(0);
	live = log_live_next(writer, NULL);
	assert_int_equal(live->start->start->n_rules, RULES);
	for (int i = 1; i < SANDBOXES; i++) {
		live = log_live_next(writer, live);
		assert_int_equal(strtol(live->start->sandbox_id, NULL, 10), i);
	}
	assert_null(log_live_next(writer, live));
	log_put_end(writer, "large");
	assert_int_equal(log_sync(writer, &err), 0);
	reader = log_must_read(NULL);
	event = *log_next_action(reader, "end");
	assert_int_equal(event.end->totals->n_hits, RULES);
	assert_int_equal(event.end->totals->hits[RULES - 1]->count, 3);
}

TEST(the_writer_needs_only_the_last_segment)
{
	WRITER writer = log_must_open(1);
	READER reader = log_must_read(NULL);
	AUTO_FREE char *id = NULL;

	log_put_start(writer, "a");
	log_put_denials(writer, "a", 1);
	log_writer_close(writer);
	assert_int_equal(log_drain(reader), 2);
	id = xstrdup(log_reader_id(reader));
	assert_int_equal(strlen(id), 32);
	assert_int_equal(unlink(log_path("0000000001.log.zst")), 0);

	writer = log_must_open(0);
	log_put_end(writer, "a");
	assert_int_equal(log_flush(writer, &err), 0);
	assert_int_equal(log_next_action(reader, "end")->sandbox_seq, 3);
	assert_string_equal(log_reader_id(reader), id);
	assert_int_equal(log_count_records(), 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LOG_TEST(a_missing_log_is_enoent),
		LOG_TEST(the_log_is_private_and_has_one_writer),
		LOG_TEST(totals_survive_restarts_and_new_segments),
		LOG_TEST(a_refused_record_changes_nothing),
		LOG_TEST(a_reader_starts_from_any_position),
		LOG_TEST(a_reader_keeps_up_with_rotation_and_compression),
		LOG_TEST(the_most_sandboxes_and_rules_are_restated),
		LOG_TEST(the_writer_needs_only_the_last_segment),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
