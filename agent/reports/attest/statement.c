#include "reports/attest/statement.h"

#include <errno.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "event/fields.h"
#include "event/render.h"
#include "event/totals.h"
#include "log/query/lookup.h"
#include "log/query/verify.h"

#define DENIAL_LIMIT 1000

#define refuse(err, ...) (error_set(err, ESRCH, __VA_ARGS__), -1)

struct run {
	const char *name, *id;
	struct log_check *check;
	json_t *predicate;
	json_t *subjects, *inputs, *touched, *removed;
	struct map listed; /* from the text of an entry of a list to that entry */
	uint64_t records, end_seq, host_gaps, failed_trials;
	uint32_t parts;
	bool has_files;
};

static void run_clear(struct run *run)
{
	json_decref(run->predicate);
	json_decref(run->subjects);
	map_clear(&run->listed);
}

static void set(struct run *run, const char *key, json_t *value)
{
	json_object_set_new(run->predicate, key, value);
}

static void set_count(struct run *run, const char *key, uint64_t count)
{
	set(run, key, json_integer((json_int_t)count));
}

/* `keys` ends in NULL. */
static json_t *pick(const Bailiff__Event *event, const char *const *keys)
{
	AUTO(json_decref_auto) json_t *record = event_json(event, NULL);
	json_t *picked = json_object();

	for (; *keys; keys++)
		if (json_object_get(record, *keys))
			json_object_set(picked, *keys, json_object_get(record, *keys));
	return picked;
}

#define PICK(event, ...) pick(event, (const char *const[]){ __VA_ARGS__, NULL })

/* Takes `entry`, and returns the list's entry that equals it, or NULL if the list is full. */
static json_t *list_once(struct run *run, const char *key, json_t *entry, size_t limit)
{
	AUTO(json_decref_auto) json_t *owned = entry;
	AUTO_FREE char *dump = json_dumps(owned, JSON_COMPACT),
		       *text = xasprintf("%s%s", key, dump);
	json_t *list = json_object_get(run->predicate, key);
	json_t **known = map_find_text(&run->listed, text);

	if (known || json_array_size(list) >= limit)
		return known ? *known : NULL;
	json_array_append(list, entry);
	return *(json_t **)map_add_text(&run->listed, text, sizeof(entry)) = entry;
}

/* An in-toto resource descriptor. Its name must be text, so other bytes are escaped. */
static json_t *resource(const char *name, ProtobufCBinaryData sha256)
{
	AUTO_FREE char *escaped = text_escape(name, strlen(name));
	AUTO_FREE char *hex = text_hex(sha256.data, sha256.len);

	return sha256.len ? json_pack("{ss s{ss}}", "name", escaped, "digest", "sha256", hex)
			  : json_pack("{ss}", "name", escaped);
}

static json_t *time_json(uint64_t time)
{
	char text[TIME_TEXT_SIZE];

	return json_string(time_format(time, 9, text));
}

static void take_policy(struct run *run, const Bailiff__Event *event)
{
	list_once(run, "policies", resource(event->start->policy_name, event->policy_digest),
		  SIZE_MAX);
	if (!is(event->start->mode, "enforce"))
		set(run, "mode", json_string("audit"));
	json_object_update_new(run->predicate, PICK(event, "labels"));
}

static int take_start(struct run *run, const Bailiff__Event *event, struct error *err)
{
	if (!event_is(event, ACTION_SANDBOX_START) || !event->start)
		return refuse(err, "retention has dropped the first records of %s", run->name);
	if (!event->start->attest)
		return refuse(err,
			      "%s was not started with --attest, so nothing recorded its files; "
			      "run it again with `bailiff run --attest`",
			      run->name);
	json_object_update_new(run->predicate, PICK(event, "sandbox", "sandbox_id", "host", "uid",
						    "command", "policy_digest", "template_digest"));
	set(run, "started", time_json(event->time));
	set_count(run, "first_record", event->seq);
	return 0;
}

static void take_file(struct run *run, const char *directory, const Bailiff__FileDigest *file)
{
	AUTO_FREE char *path = field_text(file->path);
	const char *rest = path_beneath(path, directory);
	json_t *entry = resource(rest && *rest ? rest + 1 : path, file->sha256);

	if (file->changed || *file->detail)
		json_object_set_new(
			entry, "annotations",
			json_pack("{so* so*}", "changed", file->changed ? json_true() : NULL,
				  "doubt",
				  *file->detail ? json_text(file->detail, strlen(file->detail))
						: NULL));
	json_array_append_new(is(file->role, ROLE_WRITTEN) && file->sha256.len ? run->subjects
			      : is(file->role, ROLE_INPUT)                     ? run->inputs
			      : is(file->role, ROLE_REMOVED)                   ? run->removed
									       : run->touched,
			      entry);
}

static int take_files(struct run *run, const Bailiff__Event *event, struct error *err)
{
	const Bailiff__Files *files = event->files;
	AUTO_FREE char *directory = field_text(event->target);
	AUTO_FREE char *escaped = text_escape(directory, strlen(directory));

	if (*files->problem)
		return refuse(err, "the files of %s could not be recorded: %s", run->name,
			      files->problem);
	if (!files->part) {
		run->parts = 0;
		json_array_clear(run->subjects);
		set(run, "inputs", run->inputs = json_array());
		set(run, "touched", run->touched = json_array());
		set(run, "removed", run->removed = json_array());
	}
	/* A part comes twice if the log worker died before it could answer. */
	if (files->part != run->parts)
		return 0;
	run->parts++;
	run->has_files = files->last;
	set(run, "working_directory", json_string(escaped));
	set(run, "in_layer", json_boolean(files->in_layer));
	for (size_t i = 0; i < files->n_items; i++)
		take_file(run, directory, files->items[i]);
	return 0;
}

static int take_decision(struct run *run, const Bailiff__Event *event, struct error *err)
{
	bool went_ahead = event->verdict != BAILIFF__VERDICT__DENIED;

	if (run->parts && went_ahead &&
	    (event_type(event) == TYPE_FILE || event_type(event) == TYPE_EXEC))
		return refuse(err, "%s used a file after its files were recorded", run->name);
	if (event->exec && went_ahead && event_is(event, ACTION_EXEC)) {
		AUTO_FREE char *path = field_text(event->target);

		list_once(run, "programs",
			  resource(path, event->exec->sha256_unreliable ? field_of(NULL)
									: event->exec->sha256),
			  SIZE_MAX);
	}
	if (event->verdict != BAILIFF__VERDICT__ALLOWED && !event->quiet) {
		json_t *entry = list_once(
			run, "denials", PICK(event, "type", "action", "target", "verdict", "rule"),
			DENIAL_LIMIT);
		json_int_t before = json_integer_value(json_object_get(entry, "count"));

		json_object_set_new(entry, "count",
				    json_integer(before + (json_int_t)event->count));
	}
	return 0;
}

static int take_end(struct run *run, const Bailiff__Event *event, struct error *err)
{
	const Bailiff__Totals *totals = event->end->totals;

	if (!run->has_files || !totals)
		return refuse(err, "%s ended before its files were recorded", run->name);
	json_object_update_new(run->predicate, PICK(event, "cause", "status", "records_digest"));
	set(run, "ended", time_json(event->time));
	set_count(run, "last_record", event->seq);
	set_count(run, "denied", totals->denied + totals->would_deny - totals->quiet);
	set_count(run, "quiet", totals->quiet);
	set(run, "trips", json_integer(__builtin_popcount(totals->trips)));
	set_count(run, "lost", totals->lost);
	if (run->failed_trials)
		set_count(run, "failed_trials", run->failed_trials);
	set_count(run, "gaps", totals->gaps + run->host_gaps);
	run->check->until_seq = run->end_seq = event->seq;
	return 0;
}

static int take_record(struct run *run, const Bailiff__Event *event, struct error *err)
{
	if (run->end_seq)
		return 0;
	if (!is(event->sandbox_id, run->id)) {
		run->host_gaps += run->records && event_is(event, ACTION_AGENT_GAP);
		return 0;
	}
	if (!run->records++ && take_start(run, event, err) < 0)
		return -1;
	if (event->sandbox_seq != run->records)
		return refuse(err, "some records of %s are missing", run->name);
	if (event->start)
		take_policy(run, event);
	run->failed_trials += probe_failed(event->probe);
	if (event->files)
		return take_files(run, event, err);
	if (event->end)
		return take_end(run, event, err);
	return event->verdict ? take_decision(run, event, err) : 0;
}

static int on_record(void *context, const struct log_state *log_state,
		     const struct segment *segment, struct error *err)
{
	(void)log_state;
	return segment ? take_record(context, segment->event, err) : 0;
}

int statement_make(const char *state_dir, const char *name, json_t **out, struct error *err)
{
	AUTO(public_keys_clear) struct public_keys keys = { 0 };
	AUTO(run_clear) struct run run = { .name = name, .subjects = json_array() };
	struct saved_checkpoints saved = { 0 };
	AUTO(log_check_clear)
	struct log_check check = { &keys, &saved, .on_record = on_record, .context = &run };
	struct found_sandbox found = { 0 };
	int result = log_find_sandbox(state_dir, name, &found, err);
	AUTO_FREE char *id = found.id;

	if (result <= 0)
		return result < 0 ? -1 : refuse(err, "the log has no sandbox \"%s\"", name);
	run.id = id;
	run.check = &check;
	run.predicate =
		json_pack("{ss s[] s[] s[]}", "mode", "enforce", "policies", "programs", "denials");
	check.from_segment = found.first.segment;
	if (public_keys_of_host(state_dir, &keys, err) < 0 ||
	    log_verify(state_dir, &check, err) < 0)
		return -1;
	if (!run.end_seq || check.last.size < run.end_seq)
		return refuse(err, "%s has not ended, or its end is not signed yet", name);
	set(&run, "checkpoint", json_text(check.last.note, strlen(check.last.note)));
	/* in-toto wants a subject. No file can pass for this one, which has no `sha256`. */
	if (!json_array_size(run.subjects))
		json_array_append_new(run.subjects,
				      json_pack("{ss s{sO*}}", "name", id, "digest", "records",
						json_object_get(run.predicate, "records_digest")));
	*out = json_pack("{ss sO ss sO}", "_type", STATEMENT_TYPE, "subject", run.subjects,
			 "predicateType", PREDICATE_TYPE, "predicate", run.predicate);
	return 0;
}
