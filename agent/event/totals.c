#include "event/totals.h"

#include "base/memory.h"
#include "base/text.h"
#include "bpf/include/trips.h"
#include "event/actions.h"
#include "policy/trips.h"

#include <string.h>

bool event_is_coverage_gap(const Bailiff__Event *event)
{
	return event_is(event, ACTION_LOSS_GAP) || event_is(event, ACTION_AGENT_GAP);
}

bool event_is_hole(const Bailiff__Event *event)
{
	return event_type(event) == TYPE_LOSS || event_is_coverage_gap(event);
}

bool event_is_alarm(const Bailiff__Event *event)
{
	return event_is(event, ACTION_AGENT_ALARM) || event_is(event, ACTION_AGENT_PROBE_FAILED);
}

bool probe_failed(const Bailiff__Probe *probe)
{
	return probe && strcmp(probe->outcome, "failed") == 0;
}

bool probe_breached(const Bailiff__Probe *probe)
{
	return probe_failed(probe) && probe->expected == BAILIFF__VERDICT__DENIED && !probe->error;
}

char *event_tools_rule(const Bailiff__Event *event)
{
	return event->ruled_by && *event->ruled_by
		       ? xasprintf("tools.%s: %s", event->ruled_by, event->rule)
		       : NULL;
}

bool totals_add(Bailiff__Totals *totals, const Bailiff__Event *event)
{
	switch (event->verdict) {
	case BAILIFF__VERDICT__ALLOWED:
		totals->allowed += event->count;
		return true;
	case BAILIFF__VERDICT__DENIED:
		totals->denied += event->count;
		break;
	case BAILIFF__VERDICT__WOULD_DENY:
		totals->would_deny += event->count;
		break;
	default:
		if (event->trip && then_named(event->trip->then) < THEN_COUNT)
			totals->trips |=
				TRIP_BIT(then_named(event->trip->then), event->trip->audit);
		else if (event->probe && event_is(event, ACTION_PROBE_EVENT))
			totals->probed += event->count;
		else if (event_type(event) == TYPE_LOSS && event->count &&
			 !event_is_coverage_gap(event))
			totals->lost += event->count;
		else if (event_type(event) == TYPE_LOSS)
			totals->gaps++;
		return false;
	}
	totals->quiet += event->quiet ? event->count : 0;
	return true;
}

const char *totals_tripped(const Bailiff__Totals *totals)
{
	for (enum then then = THEN_KILL; totals && then > THEN_NOTHING; then--)
		if (totals->trips & TRIP_BIT(then, false))
			return then_name(then);
	return NULL;
}

const char *totals_state(const Bailiff__Totals *totals, const char *usual)
{
	uint32_t trips = totals ? totals->trips : 0;

	return trips & TRIPS_KILLED    ? "killed"
	       : trips & TRIPS_FROZEN  ? "frozen"
	       : trips & TRIPS_OFFLINE ? "offline"
				       : usual;
}

Bailiff__Totals totals_without_hits(const Bailiff__Totals *totals)
{
	Bailiff__Totals copy = *totals;

	copy.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&bailiff__totals__descriptor);
	copy.hits = NULL;
	copy.n_hits = 0;
	return copy;
}

uint64_t totals_operations(const Bailiff__Totals *totals)
{
	return totals->allowed + totals->denied + totals->would_deny + totals->lost +
	       totals->probed;
}

void request_totals_add(struct request_totals *totals, const Bailiff__Event *event)
{
	const Bailiff__Http *http = event->http;

	if (!http || !event->verdict)
		return;
	totals->count += event->count;
	totals->denied += event->verdict == BAILIFF__VERDICT__ALLOWED ? 0 : event->count;
	totals->with_secret += *http->secret ? event->count : 0;
	totals->bytes_sent += http->bytes_sent * event->count;
	totals->bytes_received += http->bytes_received * event->count;
}
