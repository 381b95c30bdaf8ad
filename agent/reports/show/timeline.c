#include "reports/show/timeline.h"

#include <sys/param.h>

#include "base/clock.h"
#include "event/render.h"
#include "reports/show/values.h"
#include "reports/summary/summary.h"

#define MOMENTS_OF_A_KIND 200

enum series {
	SERIES_ALLOWED,
	SERIES_DENIED,
	SERIES_LOST,
};

static void double_step(struct timeline *timeline)
{
	for (size_t series = 0; series < COUNT(timeline->counts); series++) {
		uint64_t *counts = timeline->counts[series];

		for (size_t i = 0; i < TIMELINE_STEPS; i++)
			counts[i] = 2 * i < TIMELINE_STEPS ? counts[2 * i] + counts[2 * i + 1] : 0;
	}
	timeline->steps = (timeline->steps + 1) / 2;
	timeline->doublings++;
}

void timeline_count(struct timeline *timeline, const Bailiff__Event *event)
{
	uint64_t ms, step;

	if (!timeline->steps)
		timeline->from = event->time;
	/* The clock can be set back. */
	ms = event->time > timeline->from ? (event->time - timeline->from) / NS_PER_MS : 0;
	while ((step = ms >> timeline->doublings) >= TIMELINE_STEPS)
		double_step(timeline);
	timeline->steps = MAX(timeline->steps, step + 1);
	if (event->verdict == BAILIFF__VERDICT__ALLOWED)
		timeline->counts[SERIES_ALLOWED][step] += event->count;
	else if (event->verdict && !event->quiet)
		timeline->counts[SERIES_DENIED][step] += event->count;
	else if (event_type(event) == TYPE_LOSS)
		timeline->counts[SERIES_LOST][step] += event->count;
}

void timeline_mark(struct timeline *timeline, enum moment kind, const Bailiff__Event *event,
		   uint64_t process, ssize_t denial)
{
	AUTO_FREE char *target = NULL;
	json_t *moment;

	if (timeline->marked[kind] >= MOMENTS_OF_A_KIND && !event->end && !event->trip) {
		timeline->left_out++;
		return;
	}
	timeline->marked[kind]++;
	target = event_named_target(event);
	moment = json_object();
	put_time(moment, "time", event->time);
	put_number(moment, "seq", event->seq);
	put_text(moment, "type", event->type);
	put_text(moment, "action", event->action);
	put_text(moment, "verdict", verdict_name(event->verdict));
	put_text(moment, "target", target);
	put_text(moment, "detail",
		 event->trip  ? event->trip->then
		 : event->end ? event->end->cause
			      : event->detail);
	if (event->count)
		put_number(moment, "count", event->count);
	if (process)
		put_number(moment, "process", process);
	if (denial >= 0)
		put_number(moment, "denial", denial);
	if (!timeline->moments)
		timeline->moments = json_array();
	json_array_append_new(timeline->moments, moment);
}

json_t *timeline_json(const struct timeline *timeline)
{
	static const char *const names[] = { "allowed", "denied", "lost" };
	json_t *object = json_object();

	put_time(object, "from", timeline->from);
	put_number(object, "step_ms", 1ull << timeline->doublings);
	for (size_t series = 0; series < COUNT(names); series++) {
		json_t *counts = json_array();

		for (size_t i = 0; i < timeline->steps; i++)
			json_array_append_new(
				counts, json_integer((json_int_t)timeline->counts[series][i]));
		json_object_set_new(object, names[series], counts);
	}
	json_object_set_new(object, "moments", json_incref(timeline->moments) ?: json_array());
	return object;
}
