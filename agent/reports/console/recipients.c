#include "reports/console/recipients.h"

#include <sys/param.h>

#include "base/text.h"
#include "event/fields.h"
#include "log/query/cosigned.h"
#include "log/query/outlets.h"

/* Each look verifies a signature for every day that a witness has been in use. */
#define WITNESSES_EVERY_MS 15000
#define WITNESS_SUBJECT "witness "
#define MINUTE_NS (60 * NS_PER_SECOND)
#define WITNESS_STALLED_NS (10 * MINUTE_NS)
/* A webhook may rightly gather records for an hour. */
#define EXPORTER_STALLED_NS (65 * MINUTE_NS)
/* One that has been silent for this long was most likely taken out of the settings. */
#define RETIRED_NS (MINUTE_NS * 60 * 24 * 7)

struct progress {
	uint64_t done;          /* the last record that it has dealt with */
	uint64_t waiting_since; /* a later one has waited since then at the least; or 0 */
};

struct witness {
	struct progress progress;
	uint64_t size,
		time; /* of its latest cosignature; the size is 0 if that is of another log */
	uint64_t failed_seq; /* the notice of its last failure */
	char failure[512];
};

static void note_failure(struct recipients *recipients, const Bailiff__Event *event)
{
	AUTO_FREE char *subject = field_text(event->target);
	struct witness *witness;

	if (!starts_with(subject, WITNESS_SUBJECT))
		return;
	witness = map_add_text(&recipients->witnesses, subject + strlen(WITNESS_SUBJECT),
			       sizeof(*witness));
	witness->failed_seq = event->seq;
	snprintf(witness->failure, sizeof(witness->failure), "%s", event->detail);
}

void recipients_note(struct recipients *recipients, const struct log_item *item)
{
	const Bailiff__Event *event = item->event;

	if (item->header && !is(recipients->log_id, item->log_id)) {
		free(TAKE_AS(recipients->log_id, xstrdup(item->log_id)));
		recipients->witnesses_due_ms = 0;
	}
	if (!event)
		return;
	recipients->newest_time = event->time;
	recipients->agent_stopped = !event->verdict && event_is(event, ACTION_AGENT_STOP);
	if (!event->verdict && event_is(event, ACTION_EXPORT_FAILED))
		note_failure(recipients, event);
}

/* Whether records have waited for over `patience`, with no word of a failure to show for it. */
static bool is_stalled(const struct recipients *recipients, const struct host_status *status,
		       struct progress *progress, uint64_t done, uint64_t patience)
{
	bool waiting = status->caught_up && done + recipients->agent_stopped < status->seq;

	if (TAKE_AS(progress->done, done) != done || !waiting)
		progress->waiting_since = 0;
	if (waiting && !progress->waiting_since)
		progress->waiting_since = recipients->newest_time;
	return waiting && progress->waiting_since + patience < time_now_ns();
}

/* `time` is that of its last sign of life, or 0. */
static bool is_retired(const struct recipients *recipients, uint64_t time)
{
	return time && time + RETIRED_NS < recipients->newest_time;
}

json_t *exporters_json(struct recipients *recipients, const struct host_status *status,
		       struct findings *findings)
{
	AUTO(outlets_clear) struct outlets outlets = { 0 };
	json_t *list = json_array();
	struct error err;

	say_if(outlets_load(status->follower->state_dir, &outlets, &err) < 0, findings->warnings,
	       "Some exporters or witnesses may not be shown: %s.", err.text);
	VEC_EACH (outlet, &outlets) {
		const struct cursor *cursor = &outlet->cursor;
		struct progress *progress =
			map_add_text(&recipients->exporters, outlet->name, sizeof(*progress));
		bool stalled =
			is_stalled(recipients, status, progress, cursor->seq, EXPORTER_STALLED_NS);

		say_if(*cursor->error, findings->warnings, "The exporter %s is failing: %s.",
		       outlet->name, cursor->error);
		say_if(stalled && !*cursor->error && !is_retired(recipients, cursor->time),
		       findings->warnings, "Records have waited over an hour for the exporter %s.",
		       outlet->name);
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

static void read_cosignatures(struct recipients *recipients, const char *state_dir)
{
	AUTO(public_keys_clear) struct public_keys keys = { 0 };
	AUTO(cosigned_clear) struct cosigned cosigned = { 0 };
	struct witness *witness;
	struct error ignored;

	MAP_EACH (witness, &recipients->witnesses)
		witness->size = witness->time = 0;
	public_keys_of_host(state_dir, &keys, &ignored);
	cosigned_load(state_dir, &keys, &cosigned);
	VEC_EACH (one, &cosigned) {
		uint64_t seconds;
		AUTO_FREE char *name = cosignature_last(&one->checkpoint, &seconds);

		if (!name)
			continue;
		witness = map_add_text(&recipients->witnesses, name, sizeof(*witness));
		witness->time = MAX(witness->time, seconds * NS_PER_SECOND);
		if (is(recipients->log_id, one->checkpoint.log_id))
			witness->size = one->checkpoint.size;
	}
}

json_t *witnesses_json(struct recipients *recipients, const struct host_status *status,
		       struct findings *findings)
{
	uint64_t newest = status->seq;
	struct witness *witness;
	json_t *list = json_array();

	if (monotonic_ms() >= recipients->witnesses_due_ms) {
		read_cosignatures(recipients, status->follower->state_dir);
		recipients->witnesses_due_ms = monotonic_ms() + WITNESSES_EVERY_MS;
	}
	MAP_EACH (witness, &recipients->witnesses) {
		/* It is well again once it has signed the notice of its own failure. */
		bool failing = witness->failed_seq > witness->size;
		bool stalled = is_stalled(recipients, status, &witness->progress, witness->size,
					  WITNESS_STALLED_NS);

		say_if(failing, findings->warnings, "The witness %s is not cosigning: %s.",
		       map_key(witness), witness->failure);
		say_if(stalled && !failing && !is_retired(recipients, witness->time),
		       findings->warnings,
		       "Records have waited over ten minutes for the witness %s.",
		       map_key(witness));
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
