#include "reports/console/health.h"

#include <stdarg.h>

#include "base/clock.h"
#include "base/text.h"
#include "event/fields.h"
#include "log/query/cosigned.h"
#include "log/query/lookup.h"
#include "log/query/outlets.h"

#define RECENT_NS (3600 * NS_PER_SECOND)
#define LOW_DISK_PERCENT 5
/* Each look verifies a signature for every day that a witness has been in use. */
#define WITNESSES_EVERY_MS 15000
#define AGENT_EVERY_MS 5000
#define WITNESS_SUBJECT "witness "

struct witness {
	uint64_t size, time; /* of its latest cosignature on this log */
	uint64_t failed_seq; /* the notice of its last failure */
	char failure[512];
};

/* What is wrong, in whole sentences. */
struct findings {
	json_t *problems, *warnings;
};

void health_init(struct health *health, const char *state_dir)
{
	*health = (struct health){ 0 };
	host_status_init(&health->status, state_dir);
}

static void note_notice(struct health *health, const Bailiff__Event *event)
{
	AUTO_FREE char *subject = field_text(event->target);
	struct witness *witness;

	if (!starts_with(subject, WITNESS_SUBJECT))
		return;
	witness = map_add_text(&health->witnesses, subject + strlen(WITNESS_SUBJECT),
			       sizeof(*witness));
	witness->failed_seq = event->seq;
	snprintf(witness->failure, sizeof(witness->failure), "%s", event->detail);
}

bool health_next(struct health *health, struct log_item *item)
{
	if (!host_status_next(&health->status, item))
		return false;
	if (item->header && !is(health->log_id, item->log_id)) {
		free(TAKE_AS(health->log_id, xstrdup(item->log_id)));
		health->witnesses_due_ms = 0;
	}
	/* The log's directory was replaced, and is being read from its start. */
	if (item->header &&
	    item->header->number <= TAKE_AS(health->segment, item->header->number)) {
		health->status.counts = (struct host_status_counts){ 0 };
		health->first_time = 0;
	}
	if (!item->event)
		return true;
	/* The counts start again with each agent. */
	if (!health->first_time ||
	    (!health->status.caught_up && event_is(item->event, ACTION_AGENT_START)))
		health->first_time = item->event->time;
	health->last_time = item->event->time;
	if (!item->event->verdict && event_is(item->event, ACTION_EXPORT_FAILED))
		note_notice(health, item->event);
	return true;
}

const char *health_host(const struct health *health)
{
	return health->status.follower->roster.host ?: health->status.follower->state_dir;
}

static json_t *text_of(const char *text)
{
	return json_text(text, strlen(text));
}

static json_t *time_or_null(uint64_t time)
{
	char text[TIME_TEXT_SIZE];

	return time ? json_string(time_format(time, 9, text)) : json_null();
}

static PRINTF(3) void say_if(bool condition, json_t *list, const char *format, ...)
{
	char text[4096];
	va_list args;

	va_start(args, format);
	if (condition && vsnprintf(text, sizeof(text), format, args) > 0)
		json_array_append_new(list, text_of(text));
	va_end(args);
}

static void judge_log(const struct host_status *status, bool agent, struct findings *findings)
{
	const struct follower *follower = status->follower;
	uint64_t recent = time_now_ns() - RECENT_NS;

	say_if(*status->fault.text, findings->problems, "The log cannot be read: %s.",
	       status->fault.text);
	say_if(*status->damage.text && !*status->fault.text, findings->problems,
	       "Part of the log cannot be read: %s.", status->damage.text);
	say_if(!follower->reader && !*status->fault.text && status->caught_up, findings->warnings,
	       "There is no log here yet.");
	say_if(!agent && map_count(&follower->roster.live), findings->warnings,
	       "No agent on this machine is writing the log, so live runs may have ended.");
	say_if(status->last_loss > recent, findings->warnings,
	       "Events were lost in the last hour.");
	say_if(status->last_gap > recent, findings->warnings, "There was a gap in the last hour.");
	say_if(status->last_alarm > recent, findings->warnings,
	       "The log raised an alarm in the last hour; see `bailiff events --type agent`.");
}

static json_t *disk_json(const struct host_status *status, struct findings *findings)
{
	uint64_t available, size;

	host_status_disk(status, &available, &size);
	if (!size)
		return json_null();
	say_if(available < size / 100 * LOW_DISK_PERCENT, findings->warnings,
	       "Less than %d%% of the log's disk is free.", LOW_DISK_PERCENT);
	return json_pack("{s:I,s:I}", "available_bytes", (json_int_t)available, "size_bytes",
			 (json_int_t)size);
}

static json_t *exporters_json(const struct host_status *status, struct findings *findings)
{
	AUTO(outlets_clear) struct outlets outlets = { 0 };
	json_t *list = json_array();
	struct error err;

	say_if(outlets_load(status->follower->state_dir, &outlets, &err) < 0, findings->warnings,
	       "Some exporters or witnesses may not be shown: %s.", err.text);
	VEC_EACH (outlet, &outlets) {
		const struct cursor *cursor = &outlet->cursor;

		say_if(*cursor->error, findings->warnings, "The exporter %s is failing: %s.",
		       outlet->name, cursor->error);
		json_array_append_new(
			list,
			json_pack("{s:o,s:I,s:I,s:I,s:I,s:o?}", "name", text_of(outlet->name),
				  "sent", (json_int_t)cursor->sent, "pending",
				  (json_int_t)cursor_pending(cursor, status->seq), "refused",
				  (json_int_t)cursor->refused, "missed", (json_int_t)cursor->missed,
				  "error", *cursor->error ? text_of(cursor->error) : NULL));
	}
	return list;
}

static void read_cosignatures(struct health *health)
{
	const char *state_dir = health->status.follower->state_dir;
	AUTO(public_keys_clear) struct public_keys keys = { 0 };
	AUTO(cosigned_clear) struct cosigned cosigned = { 0 };
	struct witness *witness;
	struct error ignored;

	MAP_EACH (witness, &health->witnesses)
		witness->size = witness->time = 0;
	public_keys_of_host(state_dir, &keys, &ignored);
	cosigned_load(state_dir, &keys, &cosigned);
	VEC_EACH (one, &cosigned) {
		uint64_t seconds;
		AUTO_FREE char *name = cosignature_last(&one->checkpoint, &seconds);

		if (!name)
			continue;
		witness = map_add_text(&health->witnesses, name, sizeof(*witness));
		if (is(health->log_id, one->checkpoint.log_id)) {
			witness->size = one->checkpoint.size;
			witness->time = seconds * NS_PER_SECOND;
		}
	}
}

static json_t *witnesses_json(struct health *health, struct findings *findings)
{
	uint64_t newest = health->status.seq;
	const struct witness *witness;
	json_t *list = json_array();

	if (monotonic_ms() >= health->witnesses_due_ms) {
		read_cosignatures(health);
		health->witnesses_due_ms = monotonic_ms() + WITNESSES_EVERY_MS;
	}
	MAP_EACH (witness, &health->witnesses) {
		/* It is well again once it has signed the notice of its own failure. */
		bool failing = witness->failed_seq > witness->size;

		say_if(failing, findings->warnings, "The witness %s is not cosigning: %s.",
		       map_key(witness), witness->failure);
		json_array_append_new(
			list,
			json_pack("{s:o,s:I,s:I,s:o,s:o?}", "name", text_of(map_key(witness)),
				  "signed_records", (json_int_t)witness->size, "pending",
				  (json_int_t)(newest > witness->size ? newest - witness->size : 0),
				  "time", time_or_null(witness->time), "error",
				  failing ? text_of(witness->failure) : NULL));
	}
	return list;
}

/* Reading /proc/locks holds up the machine's file locks for a moment, so it is done seldom. */
static bool agent_is_running(struct health *health)
{
	const struct log_reader *reader = health->status.follower->reader;

	if (monotonic_ms() >= health->agent_due_ms ||
	    (!health->agent_running && health->agent_seq != health->status.seq)) {
		health->agent_running = reader && log_dir_find_writer(log_reader_dir(reader));
		health->agent_due_ms = monotonic_ms() + AGENT_EVERY_MS;
		health->agent_seq = health->status.seq;
	}
	return health->agent_running;
}

static const char *state_of(const struct findings *findings)
{
	if (json_array_size(findings->problems))
		return "problem";
	return json_array_size(findings->warnings) ? "warning" : "ok";
}

json_t *health_json(struct health *health)
{
	const struct host_status *status = &health->status;
	const struct follower *follower = status->follower;
	bool agent = agent_is_running(health);
	struct findings findings = { json_array(), json_array() };
	json_t *host = json_pack(
		"{s:o,s:o,s:b,s:b,s:I,s:I,s:I,s:o,s:o,s:I,s:o,s:I,s:o,s:o}", "host",
		text_of(health_host(health)), "state_dir", text_of(follower->state_dir), "reading",
		!status->caught_up && !*status->fault.text, "agent_running", agent, "sandboxes",
		(json_int_t)map_count(&follower->roster.live), "records", (json_int_t)status->seq,
		"signed_records", (json_int_t)status->signed_seq, "last_record",
		time_or_null(health->last_time), "since", time_or_null(health->first_time), "lost",
		(json_int_t)status->counts.lost, "last_loss", time_or_null(status->last_loss),
		"gaps", (json_int_t)status->counts.gaps, "last_gap", time_or_null(status->last_gap),
		"last_alarm", time_or_null(status->last_alarm));

	judge_log(status, agent, &findings);
	json_object_set_new(host, "disk", disk_json(status, &findings));
	json_object_set_new(host, "exporters", exporters_json(status, &findings));
	json_object_set_new(host, "witnesses", witnesses_json(health, &findings));
	json_object_set_new(host, "state", json_string(state_of(&findings)));
	json_object_set_new(host, "problems", findings.problems);
	json_object_set_new(host, "warnings", findings.warnings);
	return host;
}
