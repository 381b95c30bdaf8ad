#include "workers/export/webhook_message.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "event/actions.h"
#include "event/render.h"
#include "event/totals.h"

#define TRIP_LIMIT 5
#define LISTED_LIMIT 5
#define EXAMPLE_LIMIT 3
#define GRAVE_LIMIT 2
#define TEXT_LIMIT 512
#define ID_CHARACTERS "0123456789abcdefghijklmnopqrstuvwxyz-"

struct group {
	struct message_counts counts;
	json_t *sandbox;  /* its name and labels, or NULL if the message does not list it */
	json_t *grave;    /* a sandbox's trips; the host's alarms and unconfined containers */
	json_t *examples; /* of the other records */
	uint64_t omitted; /* operations and records that are counted, and not among those */
};

static void count(struct message_counts *counts, const Bailiff__Event *event)
{
	if (event->trip)
		counts->trips++;
	else if (event_is_alarm(event))
		counts->alarms++;
	else if (event_is(event, ACTION_AGENT_UNCONFINED))
		counts->unconfined++;
	else if (event->verdict == BAILIFF__VERDICT__DENIED)
		counts->denied += event->count;
	else if (event->verdict == BAILIFF__VERDICT__WOULD_DENY)
		counts->would_deny += event->count;
	else if (event->verdict == BAILIFF__VERDICT__ALLOWED)
		counts->allowed += event->count;
	else if (!event_is_hole(event))
		counts->other++;
	else if (event->count && !event_is_coverage_gap(event))
		counts->lost += event->count;
	else
		counts->gaps++;
}

static json_t *shortened(json_t *value)
{
	const char *text = json_string_value(value);
	size_t length = TEXT_LIMIT;

	if (json_string_length(value) <= length)
		return json_incref(value);
	while ((text[length] & 0xc0) == 0x80)
		length--;
	return json_pack("s%+", text, length, "…");
}

/* The keys of a record that a message has. A bare message has only those that bailiff words. */
static json_t *select_keys(const json_t *record, bool bare)
{
	static const struct {
		const char *name;
		bool free_text;
	} keys[] = {
		{ "seq", false },    { "time", false },       { "type", false },
		{ "action", false }, { "verdict", false },    { "trip", false },
		{ "count", false },  { "cause", false },      { "status", false },
		{ "pid", false },    { "target", true },      { "name", true },
		{ "rule", true },    { "destination", true }, { "tool", true },
		{ "exe", true },     { "detail", true },
	};
	json_t *selected = json_object();

	for (size_t i = 0; i < COUNT(keys); i++) {
		json_t *value = json_object_get(record, keys[i].name);

		if (value && !(bare && keys[i].free_text))
			json_object_set_new(selected, keys[i].name, shortened(value));
	}
	return selected;
}

static json_t *example_of(const Bailiff__Event *event)
{
	AUTO(json_decref_auto) json_t *record = event_json(event, NULL);

	if (!event->seq)
		json_object_del(record, "seq");
	return select_keys(record, false);
}

static bool has_text(const json_t *example, const char *key, const void *bytes, size_t size)
{
	const json_t *value = json_object_get(example, key);

	return json_string_length(value) == size &&
	       (!size || memcmp(json_string_value(value), bytes, size) == 0);
}

static bool has_word(const json_t *example, const char *key, const char *word)
{
	return has_text(example, key, word, word ? strlen(word) : 0);
}

static bool repeats(const Bailiff__Event *event, const json_t *example)
{
	ProtobufCBinaryData exe = event->actor ? event->actor->exe : (ProtobufCBinaryData){ 0 };

	return has_text(example, "target", event->target.data, event->target.len) &&
	       has_text(example, "destination", event->destination.data, event->destination.len) &&
	       has_text(example, "exe", exe.data, exe.len) &&
	       has_word(example, "tool", event->tool) &&
	       has_word(example, "action", event->action) &&
	       has_word(example, "rule", event->rule) &&
	       has_word(example, "verdict", verdict_name(event->verdict));
}

/* Adds a decision to the count of an example that it repeats, if there is one. */
static bool add_repeat(json_t *examples, const Bailiff__Event *event)
{
	json_t *example;
	size_t i;

	json_array_foreach (examples, i, example) {
		json_t *sum = json_object_get(example, "count");

		if (!repeats(event, example))
			continue;
		if (!event->actor || event->mixed_pids ||
		    event->actor->pid != json_integer_value(json_object_get(example, "pid")))
			json_object_del(example, "pid");
		json_integer_set(sum, (json_int_t)(json_integer_value(sum) + event->count));
		return true;
	}
	return false;
}

static void list(struct group *group, const struct log_item *item)
{
	const char *name = item->event->sandbox;
	AUTO(json_decref_auto) json_t *whole = name && *name ? json_text(name, strlen(name)) : NULL;

	group->sandbox = json_pack("{s:o*}", "sandbox", shortened(whole));
	if (item->sandbox)
		event_json_add_labels(group->sandbox, item->sandbox->labelled);
	group->grave = json_array();
	group->examples = json_array();
}

/* Each of these kinds of the host's has room of its own, so that none is crowded out. */
static bool is_grave(const Bailiff__Event *event, const struct message_counts *counts)
{
	return (event_is_alarm(event) && counts->alarms <= GRAVE_LIMIT) ||
	       (event_is(event, ACTION_AGENT_UNCONFINED) && counts->unconfined <= GRAVE_LIMIT);
}

void webhook_message_add(struct webhook_message *message, const struct log_item *item)
{
	const Bailiff__Event *event = item->event;
	const char *id = event->sandbox_id ? event->sandbox_id : "";
	struct group *group = map_add_text(&message->groups, id, sizeof(*group));

	count(&message->counts, event);
	count(&group->counts, event);
	message->first_seq = message->first_seq ? message->first_seq : event->seq;
	message->last_seq = MAX(message->last_seq, event->seq);
	message->time = event->time;
	if (!group->sandbox && (event->trip || !*id || message->listed < LISTED_LIMIT)) {
		list(group, item);
		message->listed += !event->trip && *id;
	}
	if (event->trip || (!*id && is_grave(event, &group->counts)))
		json_array_append_new(group->grave, example_of(event));
	else if (event->verdict && add_repeat(group->examples, event))
		return;
	else if (group->sandbox && json_array_size(group->examples) < EXAMPLE_LIMIT)
		json_array_append_new(group->examples, example_of(event));
	else
		group->omitted += event->verdict ? event->count : 1;
}

/* Unconfined containers are not urgent, since a busy host may have one every second. */
bool webhook_message_is_urgent(const struct webhook_message *message)
{
	return message->counts.trips || message->counts.alarms;
}

bool webhook_message_is_full(const struct webhook_message *message)
{
	return message->counts.trips >= TRIP_LIMIT;
}

static json_t *counts_json(const struct message_counts *counts)
{
	return json_pack("{s:I,s:I,s:I,s:I,s:I,s:I,s:I,s:I,s:I}", "trips",
			 (json_int_t)counts->trips, "alarms", (json_int_t)counts->alarms,
			 "unconfined", (json_int_t)counts->unconfined, "denied",
			 (json_int_t)counts->denied, "would_deny", (json_int_t)counts->would_deny,
			 "allowed", (json_int_t)counts->allowed, "lost", (json_int_t)counts->lost,
			 "gaps", (json_int_t)counts->gaps, "other", (json_int_t)counts->other);
}

static json_t *group_json(const struct group *group, const char *console_url, bool bare)
{
	const json_t *const lists[] = { group->grave, group->examples };
	json_t *object = bare ? json_object() : json_copy(group->sandbox), *records = json_array();
	const char *id = map_key(group);

	if (*id)
		json_object_set_new(object, "sandbox_id", json_text(id, strlen(id)));
	/* A copied log may hold any id, and a link must lead to the console alone. */
	if (*id && console_url && !id[strspn(id, ID_CHARACTERS)])
		json_object_set_new(object, "url", json_sprintf("%s/run/%.64s", console_url, id));
	for (size_t i = 0; i < COUNT(lists); i++)
		for (size_t k = 0; k < json_array_size(lists[i]); k++)
			json_array_append_new(records,
					      select_keys(json_array_get(lists[i], k), bare));
	json_object_set_new(object, "counts", counts_json(&group->counts));
	json_object_set_new(object, "records", records);
	json_object_set_new(object, "omitted", json_integer((json_int_t)group->omitted));
	return object;
}

json_t *webhook_message_json(const struct webhook_message *message,
			     const struct message_origin *origin, bool bare)
{
	json_t *groups = json_array();
	char time[TIME_TEXT_SIZE];
	const struct group *group;
	size_t tripped = 0;

	MAP_EACH (group, &message->groups)
		if (group->sandbox)
			json_array_insert_new(
				groups, group->counts.trips ? tripped++ : json_array_size(groups),
				group_json(group, origin->console_url, bare));
	return json_pack(
		"{s:s,s:s,s:{s:o,s:o,s:I,s:I,s:o,s:o,s:I,s:b}}", "type", "bailiff.records",
		"timestamp", time_format(message->time, 9, time), "data", "host",
		json_text(origin->host, strlen(origin->host)), "log_id",
		json_text(origin->log_id, strlen(origin->log_id)), "first_seq",
		(json_int_t)message->first_seq, "last_seq", (json_int_t)message->last_seq, "counts",
		counts_json(&message->counts), "groups", groups, "omitted_sandboxes",
		(json_int_t)(map_count(&message->groups) - json_array_size(groups)), "bare", bare);
}

void webhook_message_clear(struct webhook_message *message)
{
	struct group *group;

	MAP_EACH (group, &message->groups) {
		json_decref(group->sandbox);
		json_decref(group->grave);
		json_decref(group->examples);
	}
	map_clear(&message->groups);
	*message = (struct webhook_message){ 0 };
}
