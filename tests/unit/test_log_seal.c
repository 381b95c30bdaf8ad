/* Checkpoints, keys, retention and new ids, and what the log makes of reloads and probes. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "tests/unit/log_support.h"

#define FIRST "0000000001.log"
#define LATEST "../checkpoint"
#define KEPT "../kept"
#define HOUR_NS (3600 * NS_PER_SECOND)

static struct error err;

static void write_more(size_t count)
{
	WRITER writer = log_must_open(0);

	log_put_denials(writer, "", count);
}

static void copy(const char *from, const char *to)
{
	size_t size;
	AUTO_FREE char *bytes = log_slurp(from, &size);

	log_spill(to, bytes, size);
}

static void expect_fault(const char *kept, int code, const char *message)
{
	AUTO_FREE char *path = kept ? xstrdup(log_path(kept)) : NULL;
	struct log_check check;

	assert_int_equal(log_check(path, &check, &err), -1);
	assert_int_equal(err.code, code);
	if (!strstr(err.text, message))
		fail_msg("\"%s\" lacks \"%s\"", err.text, message);
}

TEST(only_what_was_synced_is_signed)
{
	WRITER writer = log_must_open(0);
	struct log_check check;
	struct stat status;

	log_put_denials(writer, "", 3);
	assert_int_equal(log_sync(writer, &err), 0);
	assert_int_equal(log_sync(writer, &err), 0);
	log_put_denials(writer, "", 2);
	assert_int_equal(log_flush(writer, &err), 0);
	check = log_must_verify();
	assert_int_equal(check.checkpoints, 1);
	assert_int_equal(check.last.size, 3);
	assert_int_equal(check.last_seq, 5);
	assert_int_equal(stat(log_path("../host.key"), &status), 0);
	assert_int_equal(status.st_mode & 0777, 0600);
}

TEST(a_saved_checkpoint_shows_what_the_keys_holder_did)
{
	AUTO_FREE char *kept = xstrdup(log_path(KEPT));
	struct log_check check;

	write_more(3);
	copy(FIRST, "../early");
	copy(LATEST, "../early-checkpoint");
	write_more(3);
	copy(LATEST, KEPT);
	write_more(1);
	assert_int_equal(log_check(kept, &check, &err), 0);

	copy("../early", FIRST);
	expect_fault(NULL, EBADMSG, "cut back");
	copy("../early-checkpoint", LATEST);
	log_must_verify();
	expect_fault(KEPT, EBADMSG, "cut back: it ends at record 3");
	log_forge_mark();
	write_more(5);
	log_must_verify();
	expect_fault(KEPT, EBADMSG, "rewritten");

	assert_int_equal(unlink(log_path(FIRST)), 0);
	write_more(9);
	assert_int_equal(log_must_verify().renewals, 1);
	expect_fault(KEPT, EBADMSG, "does not hold them");
}

TEST(a_torn_tail_is_no_tampering)
{
	static const char tails[][8] = { "\x40half", "\0\0\0\0\0\0\0" };

	for (size_t i = 0; i < COUNT(tails); i++) {
		size_t size;
		AUTO_FREE char *bytes = NULL;
		struct log_check check;

		write_more(2);
		bytes = log_slurp(FIRST, &size);
		bytes = xreallocarray(bytes, size + sizeof(tails[i]), 1);
		memcpy(bytes + size, tails[i], sizeof(tails[i]));
		log_spill(FIRST, bytes, size + sizeof(tails[i]));
		assert_true(log_must_verify().torn);
		write_more(0);
		check = log_must_verify();
		assert_false(check.torn || check.broken_at);
		assert_int_equal(check.set_aside, i + 1);
		/* Zeroes are what a host's crash leaves, in place of records that may have been
		 * read. */
		assert_int_equal(check.renewals, i);
	}
}

TEST(a_hosts_crash_gives_the_log_a_new_id)
{
	READER reader = NULL;
	AUTO_FREE char *before = NULL, *kept = xstrdup(log_path(KEPT));
	struct log_check check;

	write_more(2);
	copy(LATEST, KEPT);
	reader = log_must_read(NULL);
	assert_int_equal(log_drain(reader), 2);
	before = xstrdup(log_reader_id(reader));
	assert_int_equal(symlink("another-boot", log_path(".in-use")), 0);
	write_more(1);
	write_more(1);
	assert_memory_equal(log_next_action(reader, "renew")->target.data, before, strlen(before));
	assert_string_not_equal(log_reader_id(reader), before);
	assert_int_equal(log_check(kept, &check, &err), 0);
	assert_int_equal(check.renewals, 1);
	assert_int_equal(check.last.size, 5);
}

TEST(a_restart_does_not_hide_damage_to_signed_records)
{
	READER reader = NULL;
	size_t size;
	AUTO_FREE char *bytes = NULL;

	write_more(4);
	bytes = log_slurp(FIRST, &size);
	*(char *)memmem(bytes + size / 3, size / 2, "shadow", 6) = 'S';
	log_spill(FIRST, bytes, size);
	expect_fault(NULL, EBADMSG, "checksum");
	write_more(1);
	expect_fault(NULL, EBADMSG, "checksum");
	reader = log_must_read(&(struct log_position){ 2, 0 });
	assert_int_equal(log_next_action(reader, "renew")->count, 1);
}

TEST(nor_damage_to_the_last_of_them)
{
	size_t size;
	AUTO_FREE char *bytes = NULL;

	write_more(1);
	bytes = log_slurp(FIRST, &size);
	*(char *)memmem(bytes, size, "shadow", 6) = 'S';
	log_spill(FIRST, bytes, size);
	write_more(1);
	assert_int_equal(log_must_verify().broken_at, 1);
}

TEST(a_new_key_leaves_old_checkpoints_checkable)
{
	struct log_writer *writer;

	write_more(1);
	assert_int_equal(unlink(log_path("../host.key")), 0);
	write_more(1);
	assert_int_equal(log_must_verify().checkpoints, 2);
	assert_int_equal(unlink(log_path("../host.pub.old")), 0);
	expect_fault(NULL, EBADMSG, "not signed by the key");
	log_spill("../host.key", "junk", 4);
	assert_int_equal(log_writer_open(state_access_new(log_state), 0, &writer, &err), -1);
	assert_non_null(strstr(err.text, "host.key is not an Ed25519 key"));
}

static void generate_key(const char *options)
{
	AUTO_FREE char *command =
		xasprintf("openssl genpkey %s -out %s", options, log_path("../host.key"));

	assert_int_equal(system(command), 0);
}

TEST(a_key_from_openssl_is_taken_if_it_is_ed25519_with_no_passphrase)
{
	static const char *const unfit[] = { "-algorithm x25519", "-algorithm ed448",
					     "-algorithm ed25519 -aes256 -pass pass:plum" };
	struct log_writer *writer;

	write_more(1);
	for (size_t i = 0; i < COUNT(unfit); i++) {
		generate_key(unfit[i]);
		assert_int_equal(log_writer_open(state_access_new(log_state), 0, &writer, &err),
				 -1);
		assert_non_null(strstr(err.text, "host.key is not an Ed25519 key"));
	}
	generate_key("-algorithm ed25519");
	write_more(1);
	assert_int_equal(log_must_verify().checkpoints, 2);
}

TEST(retention_by_size_leaves_a_log_that_verifies)
{
	const struct retention limits = { .bytes = 8000 };
	WRITER writer = log_must_open(1000);
	char name[SEGMENT_NAME_SIZE];
	struct log_check check;

	log_put_start(writer, "a");
	assert_int_equal(log_sync(writer, &err), 0);
	copy(LATEST, KEPT);
	for (int i = 0; i < 60; i++) {
		log_put_denials(writer, "a", 10);
		assert_int_equal(log_retain(writer, &limits, time_now_ns(), &err), 0);
		assert_in_range(log_count_files("*.log*"), 1, 20);
	}
	assert_int_equal(log_live_find(writer, "a")->totals.denied, 600);
	log_writer_close(TAKE(writer));
	check = log_must_verify();
	assert_true(check.first_seq > 300 && check.segments > 5);
	assert_int_equal(check.dropped, check.first_seq - 1);
	expect_fault(KEPT, 0, "cannot be compared");

	for (uint64_t number = 1; unlink(log_path(segment_name(number, true, name))) < 0;)
		number++;
	expect_fault(NULL, EBADMSG, "no signed record says that retention");
}

TEST(retention_by_age_reaches_a_quiet_log)
{
	const struct retention limits = { .age_ms = 7200000 };
	WRITER writer = log_must_open(0);

	log_put_denials(writer, "", 5);
	assert_int_equal(log_sync(writer, &err), 0);
	assert_int_equal(log_retain(writer, &limits, time_now_ns() + HOUR_NS, &err), 0);
	assert_int_equal(log_must_verify().first_seq, 1);
	assert_int_equal(log_retain(writer, &limits, time_now_ns() + 3 * HOUR_NS, &err), 0);
	assert_int_equal(log_must_verify().first_seq, 6);
	assert_int_equal(log_count_records(), 1);
}

TEST(a_reload_replaces_the_policy_for_good)
{
	WRITER writer = log_must_open(1);
	Bailiff__SandboxStart start = BAILIFF__SANDBOX_START__INIT;
	Bailiff__Event event = BAILIFF__EVENT__INIT;
	const Bailiff__Event *kept;

	start.policy_name = "other";
	event.type = "sandbox";
	event.action = "reload";
	event.sandbox_id = "a";
	event.policy_digest = log_bytes("new");
	event.start = &start;
	assert_int_equal(log_append(writer, &event, &err), -1);
	log_put_start(writer, "a");
	assert_int_equal(log_append(writer, &event, &err), 0);
	log_put_denials(writer, "a", 1);
	log_writer_close(writer);
	writer = log_must_open(1);
	kept = log_live_find(writer, "a")->start;
	assert_string_equal(kept->start->policy_name, "other");
	assert_memory_equal(kept->policy_digest.data, "new", 3);
	assert_int_equal(kept->seq, 1);
	log_must_verify();
}

static void put_by(struct log_writer *writer, char *action, uint32_t pid, uint64_t time)
{
	Bailiff__Event event = log_denial("a", "default");
	Bailiff__Actor actor = BAILIFF__ACTOR__INIT;
	Bailiff__Probe probe = BAILIFF__PROBE__INIT;

	actor.pid = probe.pid = pid;
	event.time = time * NS_PER_SECOND;
	event.actor = &actor;
	if (action) {
		event.type = "probe";
		event.action = action;
		event.verdict = BAILIFF__VERDICT__NO_VERDICT;
		event.probe = &probe;
	}
	assert_int_equal(log_append(writer, &event, &err), 0);
}

TEST(a_probes_events_are_its_own_across_a_restart_and_no_longer)
{
	WRITER writer = log_must_open(1);

	log_put_start(writer, "a");
	put_by(writer, "start", 7, 100);
	put_by(writer, NULL, 8, 101);
	log_writer_close(writer);
	writer = log_must_open(1);
	put_by(writer, NULL, 7, 101);
	put_by(writer, "end", 7, 102);
	put_by(writer, NULL, 7, 103);
	put_by(writer, "start", 7, 200);
	put_by(writer, NULL, 7, 201 + PROBE_SECONDS);
	assert_int_equal(log_live_find(writer, "a")->totals.probed, 1);
	assert_int_equal(log_live_find(writer, "a")->totals.denied, 3);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LOG_TEST(only_what_was_synced_is_signed),
		LOG_TEST(a_saved_checkpoint_shows_what_the_keys_holder_did),
		LOG_TEST(a_torn_tail_is_no_tampering),
		LOG_TEST(a_hosts_crash_gives_the_log_a_new_id),
		LOG_TEST(a_restart_does_not_hide_damage_to_signed_records),
		LOG_TEST(nor_damage_to_the_last_of_them),
		LOG_TEST(a_new_key_leaves_old_checkpoints_checkable),
		LOG_TEST(a_key_from_openssl_is_taken_if_it_is_ed25519_with_no_passphrase),
		LOG_TEST(retention_by_size_leaves_a_log_that_verifies),
		LOG_TEST(retention_by_age_reaches_a_quiet_log),
		LOG_TEST(a_reload_replaces_the_policy_for_good),
		LOG_TEST(a_probes_events_are_its_own_across_a_restart_and_no_longer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
