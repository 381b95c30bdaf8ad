#include "log/query/host_status.h"

#include <errno.h>
#include <string.h>
#include <sys/statvfs.h>

#include "event/actions.h"
#include "event/totals.h"
#include "log/query/lookup.h"
#include "policy/trips.h"

const char *const host_status_types[] = {
	"file", "exec", "net", "dns", "http", "process", "other"
};
const char *const host_status_verdicts[] = { "allowed", "denied", "would-deny", "quiet" };

void host_status_init(struct host_status *host_status, const char *state_dir)
{
	*host_status = (struct host_status){ .follower = follower_new(
						     state_dir, log_find_recent(state_dir, 1)) };
}

void host_status_clear(struct host_status *host_status)
{
	follower_free(TAKE(host_status->follower));
}

static void count_decision(struct host_status_counts *counts, const Bailiff__Event *event)
{
	size_t type = 0, verdict = event->verdict - BAILIFF__VERDICT__ALLOWED;

	while (type < HOST_STATUS_TYPES - 1 && event_type(event) != type)
		type++;
	if (verdict >= HOST_STATUS_VERDICTS - 1)
		return;
	if (verdict && event->quiet)
		verdict = HOST_STATUS_VERDICTS - 1;
	counts->operations[type][verdict] += event->count;
	counts->tool_operations[verdict] += *event->tool ? event->count : 0;
}

static void count(struct host_status *host_status, const Bailiff__Event *event)
{
	host_status->seq = event->seq;
	if (event->verdict) {
		count_decision(&host_status->counts, event);
		request_totals_add(&host_status->counts.requests, event);
	} else if (event_is(event, ACTION_LOSS_LOST)) {
		host_status->counts.lost += event->count;
		host_status->last_loss = event->time;
	} else if (event_is_hole(event) || event_is(event, ACTION_AGENT_RECOVER) ||
		   event_is(event, ACTION_AGENT_RENEW)) {
		host_status->counts.gaps++;
		host_status->last_gap = event->time;
	} else if (event_is(event, ACTION_AGENT_ALARM)) {
		host_status->last_alarm = event->time;
	} else if (event_is(event, ACTION_AGENT_PROBE_FAILED)) {
		host_status->counts.failed_probes++;
	} else if (event->trip && then_named(event->trip->then) < THEN_COUNT) {
		host_status->counts.trips[then_named(event->trip->then)][event->trip->audit != 0]++;
	} else if (event_is(event, ACTION_SANDBOX_START)) {
		host_status->counts.sandboxes++;
	} else if (event_is(event, ACTION_AGENT_START) && !host_status->caught_up) {
		/*
		 * Forgets the counts from before this start: counted again, they would look like a
		 * burst.
		 */
		host_status->counts = (struct host_status_counts){ 0 };
	}
}

bool host_status_next(struct host_status *host_status, struct log_item *item)
{
	struct error err;
	int result;

	while ((result = follower_next(host_status->follower, item, &err)) < 0) {
		host_status->fault = err;
		if (err.code != EBADMSG)
			return false;
		host_status->damage = err;
	}
	if (result == 0) {
		host_status->caught_up = true;
		/* Damage is reported only once, but any other fault would have come again. */
		if (host_status->fault.code != EBADMSG)
			host_status->fault.text[0] = '\0';
		return false;
	}
	host_status->fault.code = 0;
	host_status->fault.text[0] = '\0';
	if (item->event)
		count(host_status, item->event);
	else if (item->header)
		host_status->seq = item->header->first_seq - 1;
	else if (item->checkpoint)
		host_status->signed_seq = host_status->seq;
	return true;
}

void host_status_catch_up(struct host_status *host_status)
{
	struct log_item item;

	while (host_status_next(host_status, &item))
		;
}

void host_status_disk(const struct host_status *host_status, uint64_t *available, uint64_t *size)
{
	const struct log_reader *reader = host_status->follower->reader;
	struct statvfs disk;

	if (!reader || fstatvfs(log_reader_dir(reader), &disk) < 0)
		disk = (struct statvfs){ 0 };
	*available = (uint64_t)disk.f_bavail * disk.f_frsize;
	*size = (uint64_t)disk.f_blocks * disk.f_frsize;
}
