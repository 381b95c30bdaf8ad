/* The log after its files are removed, copied back or damaged in one byte. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "tests/unit/log_support.h"

#define FIRST "0000000001.log"
#define RECORDS 40

static struct error err;

/* `command` runs in the state directory. */
static void shell(const char *command)
{
	AUTO_FREE char *line = xasprintf("cd %s && %s", log_state, command);

	assert_int_equal(system(line), 0);
}

static void put_signed(struct log_writer *writer, size_t count)
{
	log_put_denials(writer, "a", count);
	assert_int_equal(log_sync(writer, &err), 0);
	log_mark(writer);
}

static struct log_writer *open_with_sandbox(void)
{
	struct log_writer *writer = log_must_open(0);

	log_put_start(writer, "a");
	put_signed(writer, 2);
	return writer;
}

/* Returns how many denials can be read, and counts the faults on the way. */
static size_t count_denials(size_t *faults)
{
	READER reader = log_must_read(NULL);
	const Bailiff__Event *event;
	size_t count = 0;
	int result;

	for (*faults = 0; (result = log_read(reader, &event, &err)); *faults += result < 0)
		count += result > 0 && event->verdict;
	return count;
}

TEST(an_open_segment_that_is_removed_is_written_again)
{
	static const char *const commands[] = {
		"rm log/" FIRST,
		"mv log/" FIRST " moved",
		"cp log/" FIRST " copy && mv copy log/" FIRST,
		"rm -r log",
	};
	WRITER writer = open_with_sandbox();
	READER follower = log_must_read(NULL);

	log_drain(follower);
	for (size_t i = 0; i < COUNT(commands); i++) {
		shell(commands[i]);
		put_signed(writer, 2);
		assert_int_equal(log_must_verify().last.size, 3 + 3 * (i + 1));
		if (!log_reader_is_stale(follower))
			assert_non_null(
				strstr(log_next_action(follower, "alarm")->detail, "again"));
	}
	assert_int_equal(
		log_writer_open(state_access_new(log_state), 0, &(struct log_writer *){ 0 }, &err),
		-1);
	assert_int_equal(err.code, EWOULDBLOCK);
}

TEST(an_open_segment_that_is_emptied_gives_way_to_a_new_one)
{
	WRITER writer = open_with_sandbox();
	READER reader = NULL;
	struct log_check check;

	shell(": > log/" FIRST);
	log_put_denials(writer, "a", 1);
	assert_int_equal(log_flush(writer, &err), 0);
	put_signed(writer, 1);
	reader = log_must_read(&(struct log_position){ 2, 0 });
	assert_non_null(strstr(log_next_action(reader, "alarm")->detail, "cut short"));
	assert_int_equal(log_check(NULL, &check, &err), -1);
}

TEST(a_log_that_is_replaced_under_its_writer_is_a_fault_until_it_is_back)
{
	WRITER writer = open_with_sandbox();

	shell("mv log own && mkdir log");
	log_put_denials(writer, "a", 1);
	assert_int_equal(log_sync(writer, &err), -1);
	assert_int_equal(log_check_ready(writer, &err), -1);
	assert_non_null(strstr(err.text, "restart the agent"));
	shell("rmdir log && mv own log");
	put_signed(writer, 1);
	assert_int_equal(log_check_ready(writer, &err), 0);
	assert_int_equal(log_must_verify().last.size, 5);
}

TEST(a_restored_copy_takes_a_new_id)
{
	static const char *const restores[] = {
		"rm -r log && cp -a copy/log copy/checkpoint .",
		"cp -a copy/log copy/checkpoint .",
		"cp -r copy/log copy/checkpoint .",
		"cp copy/log/* log && cp copy/checkpoint .",
		"rm -r log && mkdir log && cp copy/log/* log && cp copy/checkpoint .",
	};

	for (size_t i = 0; i < 2 * COUNT(restores); i++) {
		WRITER writer = open_with_sandbox();
		bool live = i % 2;

		if (!live)
			log_writer_close(TAKE(writer));
		shell("mkdir copy && cp -aL log checkpoint copy");
		writer = live ? writer : log_must_open(0);
		put_signed(writer, 2);
		log_writer_close(TAKE(writer));
		shell(restores[i / 2]);
		log_writer_close(log_must_open(0));
		log_writer_close(log_must_open(0));
		assert_int_equal(log_must_verify().renewals, 1);
		shell("rm -r log checkpoint copy");
	}
}

TEST(a_log_that_only_moved_or_changed_its_mode_keeps_its_id)
{
	log_writer_close(open_with_sandbox());
	shell("mv log away && chmod -R g+r away && mv away log");
	log_writer_close(log_must_open(0));
	assert_int_equal(log_must_verify().renewals, 0);
}

TEST(a_mark_in_format_1_tells_of_a_hosts_crash)
{
	static const char mark[] = "1 another-boot %llu:%lld.%09u:%s 3\n";
	AUTO_FREE char *line = NULL, *own = NULL;
	READER reader = NULL;
	struct statx status;
	size_t size;

	log_writer_close(open_with_sandbox());
	own = log_slurp(".writer", &size);
	*strrchr(own, ' ') = '\0';
	assert_int_equal(statx(AT_FDCWD, log_path(".writer"), 0, STATX_ALL, &status), 0);
	line = xasprintf(mark, status.stx_ino, status.stx_btime.tv_sec, status.stx_btime.tv_nsec,
			 strrchr(own, ':') + 1);
	log_spill(".writer", line, strlen(line));
	log_writer_close(log_must_open(0));
	reader = log_must_read(NULL);
	assert_non_null(strstr(log_next_action(reader, "renew")->detail, "the host went down"));
}

TEST(the_sample_of_a_mark_is_that_of_another_directory)
{
	AUTO_FREE char *line = NULL;
	READER reader = NULL;
	size_t size;

	log_writer_close(open_with_sandbox());
	assert_int_equal(file_read(AT_FDCWD, "tests/samples/writer-v1", 512, &line, &size, &err),
			 0);
	log_spill(".writer", line, size);
	log_writer_close(log_must_open(0));
	reader = log_must_read(NULL);
	assert_non_null(strstr(log_next_action(reader, "renew")->detail, "restored from a copy"));
}

TEST(a_log_from_before_there_were_marks_keeps_its_id)
{
	AUTO_FREE char *copy = xasprintf("cp -r tests/samples/log-v1/log %s", log_state);
	READER reader = NULL;
	const Bailiff__Event *event;

	assert_int_equal(system(copy), 0);
	log_writer_close(log_must_open(0));
	reader = log_must_read(NULL);
	while (log_read(reader, &event, &err) > 0)
		assert_string_not_equal(event->action, "renew");
	assert_int_equal(log_count_files("0000000003.*"), 0);
}

/* Each byte of the header and the first records in turn, as a length and as any other part. */
TEST(one_bad_byte_costs_at_most_its_own_record)
{
	WRITER writer = log_must_open(0);
	uint64_t header = log_writer_position(writer).offset, early;
	AUTO_FREE char *bytes = NULL, *note = NULL;
	size_t size, note_size, faults;

	log_put_denials(writer, "", 2);
	early = log_writer_position(writer).offset;
	log_put_start(writer, "a");
	put_signed(writer, RECORDS - 2);
	log_writer_close(TAKE(writer));
	bytes = log_slurp(FIRST, &size);
	note = log_slurp("../checkpoint", &note_size);
	for (size_t at = 0; at < early; at++) {
		struct log_check check;

		shell("rm log/*");
		log_forge_mark();
		log_spill("../checkpoint", note, note_size);
		bytes[at] ^= (char)0xc0;
		log_spill(FIRST, bytes, size);
		bytes[at] ^= (char)0xc0;
		assert_int_equal(count_denials(&faults), at < header ? 0 : RECORDS - 1);
		assert_int_equal(faults, 1);

		writer = log_must_open(0);
		assert_int_equal(log_live_find(writer, "a")->totals.denied, RECORDS - 2);
		log_writer_close(TAKE(writer));
		assert_int_equal(count_denials(&faults), RECORDS - (at >= header));
		assert_int_equal(faults, at >= header);
		assert_int_equal(log_check(NULL, &check, &err), at < header ? 0 : -1);
		assert_int_equal(check.set_aside, at < header);
	}
}

TEST(a_damaged_header_is_made_again_from_the_segment_before)
{
	WRITER writer = open_with_sandbox();
	AUTO_FREE char *bytes = NULL;
	size_t size, faults;

	log_rotate(writer);
	put_signed(writer, RECORDS);
	log_writer_close(TAKE(writer));
	bytes = log_slurp("0000000002.log", &size);
	bytes[30] ^= 1;
	log_spill("0000000002.log", bytes, size);
	log_writer_close(log_must_open(0));
	assert_int_equal(count_denials(&faults), RECORDS + 2);
	assert_int_equal(log_must_verify().set_aside, 1);
	assert_int_equal(log_count_files("0000000002.*.damaged"), 1);
}

TEST(frames_that_a_workload_spelled_out_are_no_records)
{
	static const char note[] = "bailiff/guess\n9\n";
	WRITER writer = open_with_sandbox();
	Bailiff__Event forged = log_denial("a", "forged"), carrier = log_denial("a", "default");
	uint64_t offset = log_writer_position(writer).offset;
	AUTO_FREE char *bytes = NULL;
	uint8_t path[512];
	size_t size, faults;

	forged.seq = 4;
	size = frame_put(path, BAILIFF__FRAME__KIND_EVENT, &forged.base, NULL,
			 bailiff__event__get_packed_size(&forged));
	size += frame_put(path + size, BAILIFF__FRAME__KIND_CHECKPOINT, NULL, note, strlen(note));
	carrier.target = (ProtobufCBinaryData){ size, path };
	assert_int_equal(log_append(writer, &carrier, &err), 0);
	put_signed(writer, 1);
	bytes = log_slurp(FIRST, &size);
	bytes[offset + 5] ^= 1;
	log_spill(FIRST, bytes, size);
	assert_int_equal(count_denials(&faults), 3);
	assert_int_equal(faults, 1);
}

TEST(what_retention_drops_no_longer_counts_against_a_sandbox)
{
	WRITER writer = log_must_open(1000);
	const struct live_sandbox *live;

	log_put_start(writer, "a");
	live = log_live_find(writer, "a");
	log_put_denials(writer, "a", 1);
	assert_int_equal(live->allowed_bytes, 0);
	for (int i = 0; i < 200; i++) {
		Bailiff__Event event = log_denial("a", "default");

		event.verdict = BAILIFF__VERDICT__ALLOWED;
		assert_int_equal(log_append(writer, &event, &err), 0);
	}
	assert_in_range(live->allowed_bytes, 10000, 30000);
	assert_int_equal(log_retain(writer, &(struct retention){ .bytes = 1 }, time_now_ns(), &err),
			 0);
	assert_in_range(live->allowed_bytes, 0, 1500);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LOG_TEST(an_open_segment_that_is_removed_is_written_again),
		LOG_TEST(an_open_segment_that_is_emptied_gives_way_to_a_new_one),
		LOG_TEST(a_log_that_is_replaced_under_its_writer_is_a_fault_until_it_is_back),
		LOG_TEST(a_restored_copy_takes_a_new_id),
		LOG_TEST(a_log_that_only_moved_or_changed_its_mode_keeps_its_id),
		LOG_TEST(a_mark_in_format_1_tells_of_a_hosts_crash),
		LOG_TEST(the_sample_of_a_mark_is_that_of_another_directory),
		LOG_TEST(a_log_from_before_there_were_marks_keeps_its_id),
		LOG_TEST(one_bad_byte_costs_at_most_its_own_record),
		LOG_TEST(a_damaged_header_is_made_again_from_the_segment_before),
		LOG_TEST(frames_that_a_workload_spelled_out_are_no_records),
		LOG_TEST(what_retention_drops_no_longer_counts_against_a_sandbox),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
