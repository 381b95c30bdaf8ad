#include "reports/show/show.h"

#include "base/text.h"
#include "event/render.h"
#include "event/started.h"
#include "event/totals.h"
#include "log/query/dropped.h"
#include "log/query/lookup.h"
#include "log/store/index.h"
#include "reports/show/activity.h"
#include "reports/show/problems.h"
#include "reports/show/processes.h"
#include "reports/show/timeline.h"
#include "reports/show/values.h"

#define PROCESSES_OF_A_DENIAL 10

/* When a denial first came, and who drew it. */
struct source {
	uint64_t time, seq;
	size_t count;
	struct drawer {
		uint64_t process, count;
		bool mixed_pids;
	} drawers[PROCESSES_OF_A_DENIAL];
};

struct reading {
	struct stretch stretch;
	struct summary *summary;
	struct summary_builder *builder;
	struct processes *processes;
	struct activity *activity;
	struct timeline timeline;
	Bailiff__Totals totals;
	Bailiff__Event *start, *reload, *end; /* copies, or NULL; `reload` is the last */
	bool audited;                         /* it was in audit mode at some time */
	VEC(struct source) sources;           /* one for each of the summary's denials */
	size_t drawers, drawer_limit;         /* of those that are not a denial's first */
};

static void reading_clear(struct reading *reading)
{
	stretch_clear(&reading->stretch);
	summary_builder_free(reading->builder);
	processes_free(reading->processes);
	activity_free(reading->activity);
	json_decref(reading->timeline.moments);
	message_free_auto(&reading->start);
	message_free_auto(&reading->reload);
	message_free_auto(&reading->end);
	free(reading->sources.items);
}

static void take_start(struct reading *reading, const Bailiff__Event *event)
{
	Bailiff__Event **copy = reading->start ? &reading->reload : &reading->start;

	message_free_auto(copy);
	*copy = event_copy(event);
	reading->audited |= is(event->start->mode, "audit");
	activity_take_policy(reading->activity, event->start);
}

static void add_drawer(struct reading *reading, struct source *source, const Bailiff__Event *event,
		       uint64_t process)
{
	struct drawer *drawer = source->drawers;

	while (drawer < source->drawers + source->count && drawer->process != process)
		drawer++;
	if (drawer == source->drawers + source->count) {
		/* Repeats get only some of the room, which leaves each denial its first process. */
		if (source->count == PROCESSES_OF_A_DENIAL ||
		    (source->count && reading->drawers == reading->drawer_limit) ||
		    !processes_keep(reading->processes, process))
			return;
		reading->drawers += source->count++ != 0;
		drawer->process = process;
	}
	drawer->count += event->count;
	drawer->mixed_pids |= event->mixed_pids;
}

/* Returns whether it is the first of its kind. */
static bool add_denial(struct reading *reading, size_t place, const Bailiff__Event *event,
		       uint64_t process)
{
	bool first = place == reading->sources.count;

	if (first)
		VEC_PUSH(&reading->sources,
			 (struct source){ .time = event->time, .seq = event->seq });
	add_drawer(reading, &reading->sources.items[place], event, process);
	return first;
}

static void take_record(struct reading *reading, const Bailiff__Event *event)
{
	json_t *trips = reading->summary->trips;
	ssize_t denial = summary_builder_add(reading->builder, event);
	uint64_t process =
		event->verdict || event->trip ? processes_add(reading->processes, event) : 0;
	enum novelty novelty =
		event->verdict ? activity_add(reading->activity, event, process) : NOVELTY_NONE;

	if (novelty == NOVELTY_NOTABLE)
		processes_favour(reading->processes, process);

	totals_add(&reading->totals, event);
	timeline_count(&reading->timeline, event);
	if (event->start)
		take_start(reading, event);
	if (event_starts_sandbox(event) && is(start_origin(event->start), "run"))
		processes_set_launched(reading->processes);
	if (event->end && !reading->end)
		reading->end = event_copy(event);
	if (event->trip && processes_keep(reading->processes, process))
		put_number(json_array_get(trips, json_array_size(trips) - 1), "process", process);
	if (denial >= 0 && add_denial(reading, denial, event, process))
		timeline_mark(&reading->timeline, MOMENT_DENIAL, event, process, denial);
	else if (novelty == NOVELTY_NOTABLE)
		timeline_mark(&reading->timeline, MOMENT_NOTABLE, event, process, denial);
	else if (novelty == NOVELTY_ROUTINE || event_starts_program(event))
		timeline_mark(&reading->timeline, MOMENT_ROUTINE, event, process, denial);
	else if (!event->verdict && !event->probe && !event->files)
		timeline_mark(&reading->timeline, MOMENT_OWN, event, process, -1);
}

/* A header's copy of the start record stands in for one that retention has dropped. */
static void take_listed(struct reading *reading)
{
	if (reading->stretch.listed && !reading->start)
		take_start(reading, reading->stretch.listed);
}

static void on_record(void *context, const Bailiff__Event *event)
{
	take_listed(context);
	take_record(context, event);
}

static json_t *result_json(const struct reading *reading, const char *sandbox_id)
{
	const Bailiff__Event *start = reading->start, *end = reading->end;
	struct summary_ending ending = { 0 };
	json_t *result;

	if (end) {
		/* The record has the status of the process that was killed at the limit. */
		ending.status = is(end->end->cause, "timeout") ? STATUS_TIMEOUT : end->end->status;
		ending.workload_status = ending.status;
		ending.wall_ms =
			start && end->time > start->time ? (end->time - start->time) / 1000000 : 0;
		ending.resources = end->end->resources;
	}
	result = summary_result_json(reading->summary, sandbox_id, end ? &ending : NULL,
				     start ? start->start->limits : NULL);
	if (!start)
		json_object_set_new(json_object_get(result, "resources"), "wall_ms", json_null());
	return result;
}

/* Copies a key, with any exact bytes. A missing one becomes null. */
static void copy_key(json_t *to, const char *name, const json_t *from, const char *key)
{
	AUTO_FREE char *exact = xasprintf("%s_base64", key);

	json_object_set(to, name, json_object_get(from, key) ?: json_null());
	if (json_object_get(from, exact))
		json_object_set(to, exact, json_object_get(from, exact));
}

static void put_identity(json_t *run, const struct reading *reading)
{
	static const char *const first[] = { "host", "command", "uid", "by" };
	static const char *const latest[] = { "policy_name", "template_digest", "labels" };
	AUTO(json_decref_auto)
	json_t *start = reading->start ? event_json(reading->start, NULL) : NULL;
	AUTO(json_decref_auto)
	json_t *reload = reading->reload ? event_json(reading->reload, NULL) : NULL;
	AUTO(json_decref_auto) json_t *end = reading->end ? event_json(reading->end, NULL) : NULL;

	for (size_t i = 0; i < COUNT(first); i++)
		copy_key(run, first[i], start, first[i]);
	for (size_t i = 0; i < COUNT(latest); i++)
		copy_key(run, latest[i], reload ?: start, latest[i]);
	copy_key(run, "mode", start, "mode");
	copy_key(run, "origin", start, "origin");
	copy_key(run, "workspace", json_object_get(start, "policy"), "workspace");
	copy_key(run, "workdir", json_object_get(start, "vars"), "WORKDIR");
	copy_key(run, "started", start, "time");
	copy_key(run, "ended", end, "time");
	copy_key(run, "ended_by", end, "by");
	if (!start)
		return;
	copy_key(run, "sandbox", start, "sandbox");
	put_text(run, "origin", start_origin(reading->start->start));
	if (reading->audited)
		put_text(run, "mode", "audit");
	if (json_is_null(json_object_get(run, "workspace")))
		put_text(run, "workspace", "direct");
}

static void link_denials(json_t *run, const struct reading *reading)
{
	for (size_t place = 0; place < reading->sources.count; place++) {
		const struct source *source = &reading->sources.items[place];
		json_t *denial = json_array_get(json_object_get(run, "denials"), place);
		json_t *links = json_array();

		for (size_t i = 0; i < source->count; i++) {
			const struct drawer *drawer = &source->drawers[i];
			json_t *process = processes_find(reading->processes, drawer->process);
			json_t *link = json_object(), *back = json_object();

			put_number(link, "process", drawer->process);
			put_number(link, "pid", get_number(process, "pid"));
			put_number(link, "count", drawer->count);
			put_number(back, "denial", place);
			put_number(back, "count", drawer->count);
			if (drawer->mixed_pids) {
				json_object_set_new(link, "mixed_pids", json_true());
				json_object_set_new(back, "mixed_pids", json_true());
			}
			json_array_append_new(links, link);
			json_array_append_new(json_object_get(process, "denials"), back);
		}
		put_time(denial, "time", source->time);
		put_number(denial, "seq", source->seq);
		json_object_set_new(denial, "processes", links);
	}
}

static void drop_dead_links(const json_t *list, const struct processes *processes)
{
	json_t *item;
	size_t index;

	json_array_foreach (list, index, item)
		if (!processes_find(processes, get_number(item, "process")))
			json_object_del(item, "process");
}

static void put_lists(json_t *run, struct reading *reading)
{
	static const char *const linked[] = { "connections", "requests", "changed_files",
					      "maybe_changed_files" };
	json_t *left_out = json_object();
	uint64_t forgotten;

	json_object_set_new(run, "processes", processes_finish(reading->processes, &forgotten));
	link_denials(run, reading);
	put_number(left_out, "denials", reading->summary->ungrouped);
	put_number(left_out, "processes", forgotten);
	activity_finish(reading->activity, run, left_out);
	json_object_set_new(run, "timeline", timeline_json(&reading->timeline));
	put_number(left_out, "moments", reading->timeline.left_out);
	json_object_set_new(run, "left_out", left_out);
	for (size_t i = 0; i < COUNT(linked); i++)
		drop_dead_links(json_object_get(run, linked[i]), reading->processes);
	drop_dead_links(reading->timeline.moments, reading->processes);
}

static json_t *run_json(const char *state_dir, struct reading *reading, bool doubtful)
{
	const struct stretch *stretch = &reading->stretch;
	const Bailiff__Totals *recorded = reading->end ? reading->end->end->totals : NULL;
	json_t *run = result_json(reading, stretch->sandbox_id);
	json_t *problems = problems_json(state_dir, stretch, reading->summary, doubtful);

	put_text(run, "log_id", stretch->log_id);
	put_identity(run, reading);
	json_object_set_new(
		run, "totals",
		totals_json(recorded && stretch->missing ? recorded : &reading->totals));
	json_object_set_new(run, "problems", problems);
	json_object_set_new(run, "verification", verification_json(stretch));
	put_lists(run, reading);
	if (json_array_size(problems) || get_number(json_object_get(run, "left_out"), "files") ||
	    json_is_false(json_object_get(run, "files_recorded")))
		json_object_set_new(run, "complete", json_false());
	return run;
}

static int read_sandbox(const char *state_dir, const struct found_sandbox *found, size_t limit,
			struct shown *out, struct error *err)
{
	AUTO(reading_clear)
	struct reading reading = { .summary = &out->summary,
				   .builder = summary_builder_new(&out->summary, found->id, limit),
				   .processes = processes_new(limit),
				   .activity = activity_new(limit),
				   .totals = BAILIFF__TOTALS__INIT,
				   .drawer_limit = limit / 10 };
	struct stretch *stretch = &reading.stretch;

	*stretch =
		(struct stretch){ found->id, found->first.segment, on_record, .context = &reading };
	if (stretch_read(state_dir, stretch, err) < 0)
		return -1;
	take_listed(&reading);
	if (!stretch->records && !reading.start)
		return 0;
	out->json = run_json(state_dir, &reading, found->doubtful);
	out->damaged = found->doubtful || stretch->damage || stretch->proof == PROOF_FAILED;
	return 1;
}

int show_read(const char *state_dir, const char *name_or_id, uint64_t first_segment, size_t limit,
	      struct shown *out, struct error *err)
{
	struct found_sandbox found = { 0 };
	AUTO_FREE char *id = NULL;
	int result;

	if (first_segment && !log_has_dropped(state_dir, first_segment)) {
		found = (struct found_sandbox){ .id = (char *)name_or_id,
						.first.segment = first_segment };
		return read_sandbox(state_dir, &found, limit, out, err);
	}
	result = log_find_sandbox(state_dir, name_or_id, &found, err);
	id = found.id;
	/* An id is never reused. */
	out->damaged = found.doubtful = found.doubtful && !is(id, name_or_id);
	return result <= 0 ? result : read_sandbox(state_dir, &found, limit, out, err);
}

void shown_clear(struct shown *shown)
{
	json_decref(shown->json);
	summary_clear(&shown->summary);
}

int show_page_json(const char *state_dir, const char *name_or_id, struct log_position first,
		   json_t **out, struct error *err)
{
	AUTO(shown_clear) struct shown shown = { 0 };
	int result = show_read(state_dir, name_or_id, first.segment, SHOW_PAGE_LIMIT, &shown, err);

	if (result > 0)
		*out = TAKE(shown.json);
	return result;
}
