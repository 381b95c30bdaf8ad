#include "workers/export/gather.h"

#include <errno.h>
#include <inttypes.h>

#include "base/clock.h"
#include "event/fields.h"
#include "event/render.h"
#include "event/totals.h"
#include "workers/export/ocsf.h"

#define BATCH_BYTES (1 << 20)
/* The most frames to read for a batch, so that the cursor moves even if the filter passes few. */
#define BATCH_FRAMES 100000

static void advance(struct cursor *cursor, const struct follower *follower,
		    const struct log_item *item)
{
	cursor->position = log_reader_position(follower->reader);
	if (item->host)
		snprintf(cursor->host, sizeof(cursor->host), "%s", item->host);
	if (item->header) {
		snprintf(cursor->log_id, sizeof(cursor->log_id), "%s", item->log_id);
		cursor->seq = item->header->first_seq - 1;
		cursor->time = 0;
	} else if (item->event) {
		cursor->seq = item->event->seq;
		cursor->time = item->event->time;
	}
}

/* Reads the cursor's segment up to the cursor, so that the follower learns the live sandboxes. */
static int replay(struct follower *follower, const struct cursor *cursor, struct cursor *reached,
		  struct error *err)
{
	struct log_item item;

	while (log_position_before(reached->position, cursor->position)) {
		int result = follower_next(follower, &item, err);

		if (result == 0 || (result < 0 && err->code != EBADMSG))
			return result;
		if (log_reader_position(follower->reader).segment != cursor->position.segment)
			break;
		if (result > 0)
			advance(reached, follower, &item);
	}
	return 0;
}

int gatherer_resume(struct gatherer *gatherer, const char *state_dir, const struct cursor *cursor,
		    struct error *err)
{
	struct log_position from = { cursor->position.segment, 0 };
	struct cursor reached = { 0 };

	follower_free(gatherer->follower);
	gatherer->follower = follower_new(state_dir, from);
	gatherer->ahead = *cursor;
	if (!from.segment)
		return 0;
	if (replay(gatherer->follower, cursor, &reached, err) < 0)
		return -1;
	if (strcmp(reached.log_id, cursor->log_id) == 0 && reached.seq == cursor->seq &&
	    reached.time == cursor->time &&
	    !memcmp(&reached.position, &cursor->position, sizeof(reached.position)))
		return 0;
	/*
	 * The cursor no longer matches. Start its segment again, or the whole log if that is a
	 * different one.
	 */
	if (strcmp(reached.log_id, cursor->log_id) != 0)
		from.segment = 0;
	follower_free(gatherer->follower);
	gatherer->follower = follower_new(state_dir, from);
	return 0;
}

static json_t *labels_of(const json_t *record)
{
	static const char *const keys[] = { "log_id", "seq",    "sandbox", "sandbox_id",
					    "type",   "action", "verdict" };
	json_t *labels = json_object();

	for (size_t i = 0; i < COUNT(keys); i++)
		if (json_object_get(record, keys[i]))
			json_object_set_nocheck(labels, keys[i], json_object_get(record, keys[i]));
	return labels;
}

static bool is_webhook(const struct gatherer *gatherer)
{
	return gatherer->settings->kind == SINK_WEBHOOK;
}

static void encode(struct gatherer *gatherer, struct log_item item, json_t *extra, FILE *out)
{
	const Bailiff__Event *event = item.event;
	AUTO(json_decref_auto) json_t *record = event_json(event, item.log_id);
	AUTO(json_decref_auto) json_t *labels = NULL;
	AUTO(json_decref_auto) json_t *ocsf = NULL;
	struct parcel parcel = { .event = event };

	if (!event->seq)
		json_object_del(record, "seq");
	if (extra)
		json_object_update(record, extra);
	if (event_is_hole(event))
		parcel.urgency = URGENCY_LOSS;
	else if (event->verdict > BAILIFF__VERDICT__ALLOWED && !event->quiet)
		parcel.urgency = URGENCY_DENIAL;
	parcel.labels = labels = labels_of(record);
	item.host = gatherer->ahead.host;
	if (gatherer->settings->ocsf)
		ocsf = ocsf_json(record, event->time, &item);
	if (!ocsf && item.sandbox)
		event_json_add_labels(record, item.sandbox->labelled);
	parcel.body = ocsf ? ocsf : record;
	gatherer->type->encode(&parcel, out);
	VEC_PUSH(&gatherer->batch.ends, ftello(out));
}

/* Puts a record into the batch. Takes `extra`, an optional object of further keys. */
static void add(struct gatherer *gatherer, struct log_item item, json_t *extra, FILE *out)
{
	if (is_webhook(gatherer))
		webhook_message_add(&gatherer->batch.message, &item);
	else
		encode(gatherer, item, extra, out);
	gatherer->batch.count++;
	json_decref(extra);
}

/* People read a webhook, so unless its filter asks for more it gets only what calls for them. */
static bool webhook_wants(const struct filter *filter, const struct log_item *item)
{
	const Bailiff__Event *event = item->event;

	if (event->trip)
		return filter_covers(filter, item);
	if (event_is_alarm(event) || event_is(event, ACTION_AGENT_UNCONFINED))
		return event->time >= filter->since &&
		       (!filter->until || event->time < filter->until);
	return !event->quiet && filter_matches(filter, item) &&
	       (filter->types || filter->verdicts || event->verdict > BAILIFF__VERDICT__ALLOWED);
}

/*
 * Adds a record if it passes the filter. Losses, gaps and export notices bypass type and verdict.
 */
static void add_event(struct gatherer *gatherer, const struct log_item *item, FILE *out)
{
	const struct filter *filter = &gatherer->settings->filter;
	const Bailiff__Event *event = item->event;
	bool notice = action_is_export_notice(event_action(event));
	bool loss = event_is_hole(event) && (!*event->sandbox_id || filter_covers(filter, item));

	if (event->time < gatherer->ahead.since)
		return;
	/* The past is over, so a clock that is set back later hides nothing. */
	gatherer->ahead.since = 0;
	if (!notice && !loss &&
	    !(is_webhook(gatherer) ? webhook_wants(filter, item) : filter_matches(filter, item)))
		return;
	add(gatherer, *item, NULL, out);
	gatherer->substantial |= !notice;
	if (!gatherer->first_seq)
		gatherer->first_seq = event->seq;
}

static void add_checkpoint(struct gatherer *gatherer, struct log_item item, FILE *out)
{
	Bailiff__Event event = BAILIFF__EVENT__INIT;
	json_t *extra = json_pack("{s:I}", "size", (json_int_t)gatherer->ahead.seq);
	AUTO_FREE char *detail = xasprintf("over %" PRIu64 " records", gatherer->ahead.seq);

	json_set_bytes(extra, "note", item.checkpoint->data, item.checkpoint->len);
	event.time = gatherer->ahead.time ? gatherer->ahead.time : time_now_ns();
	event_set_action(&event, ACTION_SIGN);
	event.detail = detail;
	item.event = &event;
	add(gatherer, item, extra, out);
}

char *hole_describe(struct hole hole)
{
	return xasprintf("records %" PRIu64 " to %" PRIu64
			 " were removed from the log, or damaged, before they were exported",
			 hole.first, hole.first + hole.count - 1);
}

/*
 * If records are missing here, adds a loss record to the batch, whether or not an agent logs one.
 */
static void add_hole(struct gatherer *gatherer, struct log_item item, FILE *out)
{
	const struct cursor *ahead = &gatherer->ahead;
	uint64_t next = item.header ? item.header->first_seq : item.event->seq;
	struct hole hole = { ahead->seq + 1, next - 1 - ahead->seq };
	Bailiff__Event event = BAILIFF__EVENT__INIT;
	AUTO_FREE char *detail = NULL;

	if (next <= hole.first || !*ahead->log_id)
		return;
	event.time = time_now_ns();
	event_set_action(&event, ACTION_LOSS_EXPORT);
	event.target = field_of(gatherer->settings->name);
	event.count = hole.count;
	event.detail = detail = hole_describe(hole);
	item.event = &event;
	item.sandbox = NULL;
	add(gatherer, item, json_pack("{s:I}", "first_seq", (json_int_t)hole.first), out);
	gatherer->hole = hole;
	gatherer->substantial = true;
}

bool gatherer_is_full(const struct gatherer *gatherer)
{
	const struct batch *batch = &gatherer->batch;

	if (gatherer->hole.count)
		return true;
	if (is_webhook(gatherer))
		return webhook_message_is_full(&batch->message);
	return batch->count >= gatherer->limit ||
	       (batch->count && batch->ends.items[batch->count - 1] >= BATCH_BYTES);
}

static int fill(struct gatherer *gatherer, FILE *out, struct error *err)
{
	for (size_t frames = 0; frames < BATCH_FRAMES && !gatherer_is_full(gatherer); frames++) {
		struct log_item item;
		int result = follower_next(gatherer->follower, &item, err);

		if (result <= 0)
			return result;
		if (item.header && !gatherer->oldest_seq)
			gatherer->oldest_seq = item.header->first_seq;
		if (item.header || item.event)
			add_hole(gatherer, item, out);
		advance(&gatherer->ahead, gatherer->follower, &item);
		if (item.event)
			add_event(gatherer, &item, out);
		else if (item.checkpoint && !is_webhook(gatherer))
			add_checkpoint(gatherer, item, out);
	}
	return 1;
}

int gatherer_fill(struct gatherer *gatherer, struct error *err)
{
	struct batch *batch = &gatherer->batch;
	FILE *out;
	int result;

	free(TAKE(batch->bytes));
	webhook_message_clear(&batch->message);
	batch->count = batch->ends.count = 0;
	batch->log_id = gatherer->ahead.log_id;
	batch->host = gatherer->ahead.host;
	gatherer->first_seq = 0;
	gatherer->substantial = false;
	gatherer->hole = (struct hole){ 0 };
	out = open_memstream(&batch->bytes, &batch->size);
	if (!out)
		abort();
	result = fill(gatherer, out, err);
	if (ferror(out) || fclose(out) != 0)
		abort();
	return result;
}

int gatherer_extend(struct gatherer *gatherer, struct error *err)
{
	return fill(gatherer, NULL, err);
}

void gatherer_clear(struct gatherer *gatherer)
{
	webhook_message_clear(&gatherer->batch.message);
	follower_free(TAKE(gatherer->follower));
	free(TAKE(gatherer->batch.bytes));
	free(TAKE(gatherer->batch.ends.items));
}
