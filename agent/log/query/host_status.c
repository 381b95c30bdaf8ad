#include "log/query/host_status.h"

#include <errno.h>
#include <string.h>
#include <sys/statvfs.h>

#include "event/actions.h"
#include "event/totals.h"
#include "log/query/lookup.h"

const char *const pulse_types[] = { "file", "exec", "net", "dns", "process", "other" };
const char *const pulse_verdicts[] = { "allowed", "denied", "would-deny", "quiet" };

void pulse_init(struct pulse *pulse, const char *state_dir)
{
	*pulse = (struct pulse){ .follower =
					 follower_new(state_dir, log_find_recent(state_dir, 1)) };
}

void pulse_clear(struct pulse *pulse)
{
	follower_free(TAKE(pulse->follower));
}

static void count_decision(struct pulse_counts *counts, const Bailiff__Event *event)
{
	size_t type = 0, verdict = event->verdict - BAILIFF__VERDICT__ALLOWED;

	while (type < PULSE_TYPES - 1 && event_type(event) != type)
		type++;
	if (verdict < PULSE_VERDICTS - 1)
		counts->operations[type][verdict && event->quiet ? PULSE_VERDICTS - 1 : verdict] +=
			event->count;
}

static void count(struct pulse *pulse, const Bailiff__Event *event)
{
	pulse->seq = event->seq;
	if (event->verdict) {
		count_decision(&pulse->counts, event);
	} else if (event_is(event, ACTION_LOSS_LOST)) {
		pulse->counts.lost += event->count;
		pulse->last_loss = event->time;
	} else if (event_is_hole(event) || event_is(event, ACTION_AGENT_RECOVER) ||
		   event_is(event, ACTION_AGENT_RENEW)) {
		pulse->counts.gaps++;
		pulse->last_gap = event->time;
	} else if (event_is(event, ACTION_AGENT_ALARM)) {
		pulse->last_alarm = event->time;
	} else if (event_is(event, ACTION_SANDBOX_START)) {
		pulse->counts.sandboxes++;
	} else if (event_is(event, ACTION_AGENT_START) && !pulse->caught_up) {
		/*
		 * Forgets the counts from before this start: counted again, they would look like a
		 * burst.
		 */
		pulse->counts = (struct pulse_counts){ 0 };
	}
}

bool pulse_next(struct pulse *pulse, struct log_item *item)
{
	struct error err;
	int result;

	while ((result = follower_next(pulse->follower, item, &err)) < 0) {
		pulse->fault = err;
		if (err.code != EBADMSG)
			return false;
	}
	if (result == 0) {
		pulse->caught_up = true;
		return false;
	}
	pulse->fault.code = 0;
	pulse->fault.text[0] = '\0';
	if (item->event)
		count(pulse, item->event);
	else if (item->header)
		pulse->seq = item->header->first_seq - 1;
	else if (item->checkpoint)
		pulse->signed_seq = pulse->seq;
	return true;
}

void pulse_catch_up(struct pulse *pulse)
{
	struct log_item item;

	while (pulse_next(pulse, &item))
		;
}

void pulse_disk(const struct pulse *pulse, uint64_t *available, uint64_t *size)
{
	const struct log_reader *reader = pulse->follower->reader;
	struct statvfs disk;

	if (!reader || fstatvfs(log_reader_dir(reader), &disk) < 0)
		disk = (struct statvfs){ 0 };
	*available = (uint64_t)disk.f_bavail * disk.f_frsize;
	*size = (uint64_t)disk.f_blocks * disk.f_frsize;
}
