#include "workers/export/exporter.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

#include "base/clock.h"
#include "event/actions.h"
#include "workers/export/gather.h"
#include "workers/export/link.h"

#define BACKOFF_FIRST_MS 500
#define BACKOFF_LIMIT_MS 30000
/*
 * The pause between batches once caught up, so that a trickle does not cost a request per record.
 */
#define PACE_MS 200
/* After this many refusals in a row, the fault is probably the collector's, so back off. */
#define REFUSAL_RUN 5
/* How long a webhook waits for the rest of a burst. Slack also takes only a message a second. */
#define BURST_MS 1000
/* How long a message that is due may wait for the end of the log to be reached. */
#define CATCH_UP_MS 2000
/* A new webhook begins this far back, and does not retell the whole log to a chat channel. */
#define WEBHOOK_PAST_NS (3600 * NS_PER_SECOND)

struct exporter {
	const struct exporter_place *place;
	struct gatherer gatherer;
	struct sink sink;
	pthread_t thread;
	int cursor_lock;
	uint64_t backoff_ms;
	uint64_t sent_ms;  /* when the last batch was delivered, or 0 */
	uint64_t refusals; /* batches refused whole since the last delivery */
	bool unsaved;      /* the last try to save the cursor failed */
	/* The thread works on `own`, and shows it to others as `shown`. */
	struct exporter_status own, shown;
	pthread_mutex_t lock;
};

static void show(struct exporter *exporter)
{
	pthread_mutex_lock(&exporter->lock);
	exporter->shown = exporter->own;
	pthread_mutex_unlock(&exporter->lock);
}

struct exporter_status exporter_status(struct exporter *exporter)
{
	struct exporter_status status;

	pthread_mutex_lock(&exporter->lock);
	status = exporter->shown;
	pthread_mutex_unlock(&exporter->lock);
	return status;
}

/* Sleeps. Returns true, early, if it is time to finish. */
static bool pause_for(const struct exporter *exporter, uint64_t ms)
{
	return poll(&(struct pollfd){ exporter->place->finish, POLLIN, 0 }, 1, (int)ms) > 0;
}

/*
 * Sleeps before a retry, and returns whether to make it. Finishing cuts the sleep short for one
 * last attempt, unless the receiver asked us to wait.
 */
static bool back_off(struct exporter *exporter, uint64_t asked_ms)
{
	uint64_t limit = MIN(MAX(2 * exporter->backoff_ms, BACKOFF_FIRST_MS), BACKOFF_LIMIT_MS);
	uint32_t random = 0;

	if (pause_for(exporter, 0))
		return false;
	exporter->backoff_ms = limit;
	if (getrandom(&random, sizeof(random), GRND_NONBLOCK) < 0)
		random = 0;
	/* Add jitter, so that many hosts that lost one collector do not all retry at once. */
	return !pause_for(exporter, MAX(asked_ms, limit - random % (limit / 2))) || !asked_ms;
}

/* A failure here only warns: without a saved cursor, records are sent twice but not lost. */
static void save(struct exporter *exporter)
{
	struct error err;
	bool failed = cursor_save(exporter->place->cursor_dir, exporter->own.name,
				  &exporter->own.cursor, &err) < 0;

	if (failed && !exporter->unsaved)
		warn("%s: %s", exporter->own.name, err.text);
	exporter->unsaved = failed;
	show(exporter);
}

static void set_error(struct cursor *cursor, const char *text)
{
	snprintf(cursor->error, sizeof(cursor->error), "%.*s", (int)sizeof(cursor->error) - 1,
		 text);
}

static void note_failure(struct exporter *exporter, const struct error *err)
{
	struct cursor *cursor = &exporter->own.cursor;

	/* Warn at the first of a run of failures, and at every hundredth. */
	if (!exporter->backoff_ms || cursor->failures % 100 == 0)
		warn("%s: %s", exporter->own.name, err->text);
	set_error(cursor, err->text);
	cursor->failures++;
	if (!cursor->waiting_since)
		cursor->waiting_since = time_now_ns();
	show(exporter);
}

static int resume(struct exporter *exporter, struct error *err)
{
	const struct exporter_settings *settings = exporter->gatherer.settings;
	const char *dir = exporter->place->cursor_dir, *name = exporter->own.name;
	struct cursor *cursor = &exporter->own.cursor;

	if (exporter->cursor_lock < 0 && (exporter->cursor_lock = cursor_lock(dir, name, err)) < 0)
		return -1;
	if (cursor_load(dir, name, cursor, err) < 0) {
		if (err->code != ENOENT && err->code != EBADMSG && err->code != EFBIG)
			return -1;
		if (settings->kind == SINK_WEBHOOK && !settings->filter.since)
			cursor->since = time_now_ns() - WEBHOOK_PAST_NS;
		if (err->code != ENOENT)
			warn("%s: %s; starting again from %s", name, err->text,
			     cursor->since ? "an hour ago" : "the oldest record");
	}
	return gatherer_resume(&exporter->gatherer, exporter->place->state_dir, cursor, err);
}

/* Adds to a webhook's message until it is due, so that a flood makes one message an interval. */
static int hold_message(struct exporter *exporter, int result, struct error *err)
{
	struct gatherer *gatherer = &exporter->gatherer;
	uint64_t began = monotonic_ms(), sent = exporter->sent_ms;

	exporter->own.behind = true;
	show(exporter);
	for (; result >= 0; result = gatherer_extend(gatherer, err)) {
		bool full = gatherer_is_full(gatherer), hurried = full || pause_for(exporter, 0);
		bool urgent = hurried || webhook_message_is_urgent(&gatherer->batch.message);
		uint64_t pause = urgent ? BURST_MS : gatherer->settings->interval_ms;
		uint64_t due = MAX(sent ? sent + pause : 0, began + (hurried ? 0 : BURST_MS));
		bool more = result > 0 && !full;

		if (monotonic_ms() >= due + (more ? CATCH_UP_MS : 0))
			break;
		if (!more)
			poll(NULL, 0, PACE_MS);
	}
	return result;
}

static int gather(struct exporter *exporter, struct error *err)
{
	struct gatherer *gatherer = &exporter->gatherer;
	int result = gatherer_fill(gatherer, err);

	if (gatherer->settings->kind == SINK_WEBHOOK && gatherer->batch.count)
		return hold_message(exporter, result, err);
	return result;
}

/* Returns false if it is time to finish and the batch has not gone. */
static bool deliver(struct exporter *exporter, struct delivery *delivery)
{
	struct gatherer *gatherer = &exporter->gatherer;
	struct cursor *cursor = &exporter->own.cursor;

	exporter->own.behind = true;
	if (!cursor->waiting_since)
		cursor->waiting_since = time_now_ns();
	show(exporter);
	for (;;) {
		const struct log_reader *reader = gatherer->follower->reader;

		*delivery = (struct delivery){ 0 };
		/*
		 * Sync first: after a crash an unsynced record's seq is reused, and would look like
		 * a duplicate.
		 */
		if ((!reader || log_reader_sync(reader, &delivery->err) == 0) &&
		    gatherer->type->send(&exporter->sink, &gatherer->batch, delivery) == 0 &&
		    !delivery->retry) {
			exporter->sent_ms = monotonic_ms();
			return true;
		}
		note_failure(exporter, &delivery->err);
		save(exporter);
		if (!back_off(exporter, delivery->retry_after_ms))
			return false;
	}
}

static void report_losses(struct exporter *exporter, const struct delivery *delivery)
{
	const struct gatherer *gatherer = &exporter->gatherer;
	const char *name = exporter->own.name;
	AUTO_FREE char *missed = NULL;
	AUTO_FREE char *refused = NULL;

	if (gatherer->hole.count) {
		missed = hole_describe(gatherer->hole);
		link_notice(exporter->place->link, ACTION_EXPORT_MISSED, name, gatherer->hole.count,
			    missed);
	}
	/*
	 * If the batch held only notices, do not log its refusal, or notices would breed for ever.
	 */
	if (delivery->refused) {
		refused = xasprintf("%" PRIu64 " of the %zu sent from records %" PRIu64
				    " to %" PRIu64 " were refused: %s",
				    delivery->refused, gatherer->batch.count,
				    gatherer->first_seq ? gatherer->first_seq : gatherer->ahead.seq,
				    gatherer->ahead.seq, delivery->err.text);
		link_notice(gatherer->substantial ? exporter->place->link : -1,
			    ACTION_EXPORT_REFUSED, name, delivery->refused, refused);
	} else if (*delivery->err.text &&
		   strcmp(delivery->err.text, exporter->own.cursor.error) != 0) {
		warn("%s: %s", name, delivery->err.text);
	}
	exporter->own.lossy |= missed || refused;
}

static void commit(struct exporter *exporter, const struct delivery *delivery, bool at_end)
{
	const struct gatherer *gatherer = &exporter->gatherer;
	struct cursor *cursor = &exporter->own.cursor, before = *cursor;

	*cursor = gatherer->ahead;
	cursor->sent = before.sent + gatherer->batch.count - delivery->refused;
	cursor->refused = before.refused + delivery->refused;
	cursor->missed = before.missed + gatherer->hole.count;
	cursor->failures = before.failures;
	cursor->waiting_since = 0;
	set_error(cursor, gatherer->batch.count  ? delivery->err.text
			  : before.waiting_since ? ""
						 : before.error);
	exporter->own.behind = !at_end;
	if (before.waiting_since || exporter->unsaved ||
	    memcmp(&before.position, &cursor->position, sizeof(before.position)) != 0)
		save(exporter);
	else
		show(exporter);
}

/* Saves a cursor before the first batch, so that we notice if retention drops records meanwhile. */
static void mark_beginning(struct exporter *exporter)
{
	struct cursor *cursor = &exporter->own.cursor;

	if (*cursor->log_id || !*exporter->gatherer.ahead.log_id)
		return;
	memcpy(cursor->log_id, exporter->gatherer.ahead.log_id, sizeof(cursor->log_id));
	cursor->seq = exporter->gatherer.oldest_seq - 1;
	save(exporter);
}

/* Rewinds to the cursor and halves the batch size, to isolate a record that is refused. */
static bool halve(struct exporter *exporter)
{
	struct gatherer *gatherer = &exporter->gatherer;
	const struct cursor *cursor = &exporter->own.cursor;
	struct error err;

	gatherer->limit = MIN(gatherer->batch.count, gatherer->limit) / 2;
	while (gatherer_resume(gatherer, exporter->place->state_dir, cursor, &err) < 0) {
		note_failure(exporter, &err);
		if (!back_off(exporter, 0))
			return false;
	}
	return true;
}

/* Grows the batch size again, slowly, since the collector may have found it too large. */
static void regain_pace(struct exporter *exporter)
{
	struct gatherer *gatherer = &exporter->gatherer;

	gatherer->limit = MIN(gatherer->limit + gatherer->limit / 4 + 1, BATCH_RECORDS);
	exporter->backoff_ms = exporter->refusals = 0;
}

/* Gathers and delivers one batch. Returns whether to go on. */
static bool step(struct exporter *exporter)
{
	struct gatherer *gatherer = &exporter->gatherer;
	struct pollfd finish = { exporter->place->finish, POLLIN, 0 };
	bool finishing = pause_for(exporter, 0);
	struct delivery delivery = { 0 };
	struct error err;
	int result = gather(exporter, &err);
	size_t count = gatherer->batch.count;
	bool unreadable = result < 0 && err.code != EBADMSG;

	if (result < 0 && !unreadable) {
		warn("%s: %s", exporter->own.name, err.text);
		exporter->own.lossy = true;
	}
	mark_beginning(exporter);
	if (count && !deliver(exporter, &delivery))
		return false;
	if (delivery.divisible && MIN(count, gatherer->limit) > 1)
		return halve(exporter);
	report_losses(exporter, &delivery);
	if (count || !unreadable)
		commit(exporter, &delivery, result == 0);
	if (unreadable) {
		exporter->own.behind = true;
		note_failure(exporter, &err);
		save(exporter);
	}
	if (delivery.refused < count)
		regain_pace(exporter);
	/*
	 * Back off, or a collector that refuses everything would use up the whole log in a moment.
	 */
	if (unreadable || (count && delivery.refused == count &&
			   (++exporter->refusals >= REFUSAL_RUN || !delivery.divisible)))
		return back_off(exporter, delivery.retry_after_ms);
	if (result == 0 && !finishing && !pause_for(exporter, PACE_MS) && !count)
		follower_wait(gatherer->follower, &finish);
	return result != 0 || !finishing;
}

static void *run(void *context)
{
	struct exporter *exporter = context;
	struct error err;
	bool going = true;

	while (going && resume(exporter, &err) < 0) {
		note_failure(exporter, &err);
		going = back_off(exporter, 0);
	}
	exporter->backoff_ms = 0;
	while (going)
		going = step(exporter);
	exporter->own.ended = true;
	show(exporter);
	return NULL;
}

int exporter_start(const struct exporter_settings *settings, const struct exporter_place *place,
		   struct exporter **out, struct error *err)
{
	static const struct sink_type *const types[] = {
		[SINK_OTLP] = &otlp_sink,
		[SINK_FILE] = &file_sink,
		[SINK_JOURNALD] = &journald_sink,
		[SINK_WEBHOOK] = &webhook_sink,
	};
	AUTO_FREE struct exporter *exporter = xcalloc(1, sizeof(*exporter));

	*exporter = (struct exporter){
		.place = place,
		.gatherer = { .settings = settings,
			      .type = types[settings->kind],
			      .limit = BATCH_RECORDS },
		.sink = { .settings = settings },
		.cursor_lock = -1,
		.own = { .name = settings->name, .behind = true },
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	show(exporter);
	errno = pthread_create(&exporter->thread, NULL, run, exporter);
	if (errno)
		return fail_errno(err, "cannot start the exporter %s", settings->name);
	*out = TAKE(exporter);
	return 0;
}

void exporter_free(struct exporter *exporter)
{
	pthread_join(exporter->thread, NULL);
	if (exporter->gatherer.type->close)
		exporter->gatherer.type->close(&exporter->sink);
	gatherer_clear(&exporter->gatherer);
	close_descriptor(&exporter->cursor_lock);
	free(exporter);
}
