/* What retention says of whose records it drops, and what a run's summary makes of that. */
#include <string.h>

#include "base/clock.h"
#include "log/query/dropped.h"
#include "reports/summary/summary.h"
#include "tests/unit/log_support.h"

#define SUMMARY AUTO(summary_clear) struct summary

static const struct retention small = { .bytes = 4000 };
static struct error err;

static void retain(struct log_writer *writer, struct retention limits)
{
	assert_int_equal(log_retain(writer, &limits, time_now_ns(), &err), 0);
}

static int read_summary(struct log_position from, const char *id, struct summary *out)
{
	return summary_read(&(struct summary_scope){ log_state, id, .from = from }, out, &err);
}

static void put_gap(struct log_writer *writer, char *id)
{
	Bailiff__Event event = BAILIFF__EVENT__INIT;

	event.type = "loss";
	event.action = "gap";
	event.sandbox_id = id;
	event.detail = "a program was skipped";
	assert_int_equal(log_append(writer, &event, &err), 0);
}

static void put_run(struct log_writer *writer, const char *id, size_t denials)
{
	log_put_start(writer, id);
	log_put_denials(writer, id, denials);
	log_put_end(writer, id);
}

static void assert_holds(const char *text, const char *part)
{
	if (!text || !strstr(text, part))
		fail_msg("\"%s\" is not in \"%s\"", part, text ? text : "");
}

static void assert_prints(const struct summary *summary, const char *part)
{
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	summary_print(summary, out);
	fclose(out);
	assert_holds(text, part);
}

TEST(it_names_the_victims_and_a_flood_that_is_over)
{
	WRITER writer = log_must_open(2000);
	READER reader = NULL;
	AUTO_FREE char *victim = NULL, *unknown = NULL;
	const Bailiff__Retention *retention;

	put_run(writer, "victim", 3);
	/* The shares of the open segment come back from its records. */
	log_writer_close(writer);
	writer = log_must_open(2000);
	put_run(writer, "flood", 900);
	put_run(writer, "last", 60);
	assert_null(log_explain_dropped(log_state, "victim"));
	retain(writer, small);
	reader = log_must_read(NULL);
	retention = log_next_action(reader, "retention")->retention;
	assert_int_equal(retention_usage_of(retention, "name-victim")->records, 5);
	assert_string_equal(retention->dropped[0]->sandbox_id, "flood");
	assert_string_equal(retention->largest[0]->sandbox_id, "flood");
	assert_false(retention->incomplete);
	log_put_start(writer, "later");
	log_put_denials(writer, "later", 100);
	assert_int_equal(log_sync(writer, &err), 0);
	victim = log_explain_dropped(log_state, "victim");
	assert_holds(victim, "at least 5 records of \"name-victim\"; name-flood (flood) wrote 9");
	unknown = log_explain_dropped(log_state, "other");
	assert_holds(unknown, "and with them any of \"other\"; name-flood");
	log_writer_close(TAKE(writer));
	log_must_verify();
}

TEST(a_backlog_goes_in_steps_that_each_say_what_they_drop)
{
	WRITER writer = log_must_open(1);
	AUTO_FREE char *text = NULL;

	put_run(writer, "a", 300);
	log_put_denials(writer, "", 20);
	retain(writer, small);
	assert_true(log_has_dropped(log_state, 256) && !log_has_dropped(log_state, 257));
	retain(writer, small);
	text = log_explain_dropped(log_state, "a");
	assert_holds(text, "at least 302 records");
}

TEST(fresh_segments_stay_for_their_readers)
{
	WRITER writer = log_must_open(1000);

	put_run(writer, "a", 300);
	retain(writer, (struct retention){ small.bytes, .grace_ms = 600000 });
	assert_false(log_has_dropped(log_state, 1));
	retain(writer, small);
	assert_true(log_has_dropped(log_state, 1));
}

TEST(a_segment_that_closes_during_the_review_is_fresh_too)
{
	const struct retention limits = { small.bytes, .grace_ms = 600000 };
	uint64_t before = time_now_ns() - NS_PER_SECOND;
	WRITER writer = log_must_open(1000);

	put_run(writer, "a", 300);
	assert_int_equal(log_retain(writer, &limits, before, &err), 0);
	assert_false(log_has_dropped(log_state, 1));
	/* A clock that was set back must not stop retention. */
	assert_int_equal(log_retain(writer, &limits, before - 3600 * NS_PER_SECOND, &err), 0);
	assert_true(log_has_dropped(log_state, 1));
}

TEST(a_summary_keeps_exact_totals_when_its_first_records_are_gone)
{
	WRITER writer = log_must_open(1000);
	struct log_position start = log_writer_position(writer);
	SUMMARY summary = { 0 }, nothing = { 0 };

	put_run(writer, "gone", 1);
	log_put_start(writer, "a");
	put_gap(writer, "a");
	log_put_denials(writer, "a", 300);
	log_put_end(writer, "a");
	retain(writer, small);
	assert_int_equal(read_summary(start, "a", &summary), 0);
	assert_true(summary.denied == 300 && summary.ungrouped && summary.gap);
	assert_prints(&summary, "bailiff: denied 300 operations in name-a");
	assert_prints(&summary, "retention has dropped at least");
	assert_int_equal(read_summary(start, "gone", &nothing), 0);
	assert_true(nothing.gap);
}

TEST(a_gap_is_counted_across_agents_and_reported)
{
	WRITER writer = log_must_open(1);
	struct log_position start = log_writer_position(writer);
	SUMMARY summary = { 0 };
	READER reader = NULL;
	const Bailiff__Totals *totals;

	log_put_start(writer, "a");
	put_gap(writer, "a");
	log_put_denials(writer, "a", 1);
	log_writer_close(writer);
	writer = log_must_open(1);
	log_put_end(writer, "a");
	log_writer_close(TAKE(writer));
	reader = log_must_read(NULL);
	totals = log_next_action(reader, "end")->end->totals;
	assert_true(totals->gaps == 1 && totals->lost == 0);
	assert_int_equal(log_must_verify().gaps, 1);
	assert_int_equal(read_summary(start, "a", &summary), 0);
	assert_true(summary.gap);
	assert_prints(&summary, "name-a may not have been enforced: a program was skipped");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		LOG_TEST(it_names_the_victims_and_a_flood_that_is_over),
		LOG_TEST(a_backlog_goes_in_steps_that_each_say_what_they_drop),
		LOG_TEST(fresh_segments_stay_for_their_readers),
		LOG_TEST(a_segment_that_closes_during_the_review_is_fresh_too),
		LOG_TEST(a_summary_keeps_exact_totals_when_its_first_records_are_gone),
		LOG_TEST(a_gap_is_counted_across_agents_and_reported),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
