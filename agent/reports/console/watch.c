#include "reports/console/watch.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "event/actions.h"
#include "event/render.h"
#include "reports/console/health.h"
#include "reports/console/threads.h"

/* inotify would miss changes on a network filesystem, where other hosts' logs often are. */
#define PAUSE_US 50000
#define HEALTH_EVERY_MS 1000
#define HEALTH_GOOD_MS 10000
#define FRAMES_PER_TURN 1000
/* Denials in a second. Past either limit they are counted, but each sandbox's first is still sent.
 */
#define SANDBOX_RATION 20
#define HOST_RATION 100

struct ration {
	unsigned sent;
	uint64_t skipped;
	json_t *notice; /* made at the first that is skipped */
};

struct watch {
	struct health health;
	struct live *live;
	size_t host;
	/* The present second, by the records' times and by our own clock. */
	uint64_t second_time, second_ms;
	struct map rations; /* by sandbox id */
	unsigned sent;
	/* The last record. A log's directory that is replaced by a longer copy is read again. */
	char *log_id;
	uint64_t seq, latest_time;
};

static json_t *with_host(const struct watch *watch, json_t *object)
{
	const char *host = health_host(&watch->health);

	json_object_set_new(object, "host", json_text(host, strlen(host)));
	return object;
}

static json_t *mention(const struct watch *watch, const Bailiff__Event *event)
{
	char time[TIME_TEXT_SIZE];

	return with_host(watch,
			 json_pack("{s:o,s:o,s:s}", "sandbox",
				   json_text(event->sandbox, strlen(event->sandbox)), "sandbox_id",
				   json_text(event->sandbox_id, strlen(event->sandbox_id)), "time",
				   time_format(event->time, 9, time)));
}

static void post_record(struct watch *watch, const char *kind, const struct log_item *item)
{
	json_t *record = with_host(watch, event_json(item->event, item->log_id));

	if (item->sandbox)
		event_json_add_labels(record, item->sandbox->labelled);
	live_post_record(watch->live, kind, record, item->event->time);
}

static void post_skipped(struct watch *watch, struct ration *ration)
{
	if (!ration || !ration->notice)
		return;
	json_object_set_new(ration->notice, "count",
			    json_integer((json_int_t)TAKE_AS(ration->skipped, 0)));
	live_post(watch->live, "skipped", TAKE(ration->notice));
}

static void end_second(struct watch *watch)
{
	struct ration *ration;

	MAP_EACH (ration, &watch->rations)
		post_skipped(watch, ration);
	map_clear(&watch->rations);
	watch->sent = 0;
}

static void take_denial(struct watch *watch, const struct log_item *item)
{
	const Bailiff__Event *event = item->event;
	struct ration *ration;

	if (event->time >= watch->second_time + NS_PER_SECOND)
		end_second(watch);
	if (!watch->sent) {
		watch->second_time = event->time;
		watch->second_ms = monotonic_ms();
	}
	ration = map_add_text(&watch->rations, event->sandbox_id, sizeof(*ration));
	if (ration->sent && (ration->sent >= SANDBOX_RATION || watch->sent >= HOST_RATION)) {
		ration->notice = ration->notice ?: mention(watch, event);
		ration->skipped += event->count;
		return;
	}
	ration->sent++;
	watch->sent++;
	post_record(watch, "denial", item);
}

/* A log that was restored from a backup uses its numbers again, but at later times. */
static bool is_new(struct watch *watch, const struct log_item *item)
{
	if (!is(watch->log_id, item->log_id))
		free(TAKE_AS(watch->log_id, xstrdup(item->log_id)));
	else if (item->event->seq <= watch->seq && item->event->time <= watch->latest_time)
		return false;
	watch->latest_time = MAX(watch->latest_time, item->event->time);
	watch->seq = item->event->seq;
	return true;
}

static void take(struct watch *watch, const struct log_item *item)
{
	const Bailiff__Event *event = item->event;

	if (!event || event->verdict == BAILIFF__VERDICT__ALLOWED || !is_new(watch, item))
		return;
	if (event->trip) {
		post_record(watch, "trip", item);
	} else if (event->verdict) {
		if (!event->quiet)
			take_denial(watch, item);
	} else if (event_is(event, ACTION_SANDBOX_START)) {
		live_post(watch->live, "start", mention(watch, event));
	} else if (event->end) {
		post_skipped(watch, map_find_text(&watch->rations, event->sandbox_id));
		live_post(watch->live, "end", mention(watch, event));
	}
}

static void report_health(struct watch *watch)
{
	json_t *health = health_json(&watch->health);

	live_set_health(watch->live, watch->host, health, monotonic_ms() + HEALTH_GOOD_MS);
}

static void *follow(void *context)
{
	struct watch *watch = context;

	for (uint64_t health_due_ms = 0;;) {
		bool was_reading = !watch->health.status.caught_up;
		struct log_item item;
		size_t frames = 0;

		for (; frames < FRAMES_PER_TURN && health_next(&watch->health, &item); frames++)
			take(watch, &item);
		if (monotonic_ms() >= watch->second_ms + 1000)
			end_second(watch);
		if (monotonic_ms() >= health_due_ms ||
		    (was_reading && watch->health.status.caught_up)) {
			report_health(watch);
			health_due_ms = monotonic_ms() + HEALTH_EVERY_MS;
		}
		if (frames < FRAMES_PER_TURN)
			usleep(PAUSE_US);
	}
	return NULL;
}

int watch_start(const char *state_dir, size_t host, struct live *live, struct error *err)
{
	struct watch *watch = xcalloc(1, sizeof(*watch));

	*watch = (struct watch){ .live = live, .host = host };
	health_init(&watch->health, state_dir);
	report_health(watch);
	return thread_start(follow, watch, err);
}
