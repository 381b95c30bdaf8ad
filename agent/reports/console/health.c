#include "reports/console/health.h"

#include "event/actions.h"
#include "log/query/lookup.h"

#define RECENT_NS (3600 * NS_PER_SECOND)
#define LOW_DISK_PERCENT 5
#define AGENT_EVERY_MS 5000

/* The agent's records that call for attention, beside those that host_status.h keeps. */
static const struct {
	enum action action;
	bool is_problem;
	const char *text;
} notices[] = {
	{ ACTION_AGENT_UNCONFINED, false, "A container ran unconfined" },
	{ ACTION_AGENT_PROBE_FAILED, true, "A sandbox failed its probe" },
	{ ACTION_EXPORT_FAILED, false, "Export or cosigning failed" },
	{ ACTION_EXPORT_MISSED, false, "Records left the log before their export" },
	{ ACTION_EXPORT_REFUSED, false, "A collector refused records" },
};
_Static_assert(COUNT(notices) == HEALTH_NOTICES, "each has its time");

void health_init(struct health *health, const char *state_dir)
{
	*health = (struct health){ 0 };
	host_status_init(&health->status, state_dir);
}

bool health_next(struct health *health, struct log_item *item)
{
	if (!host_status_next(&health->status, item))
		return false;
	recipients_note(&health->recipients, item);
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
	for (size_t i = 0; !item->event->verdict && i < COUNT(notices); i++)
		if (event_is(item->event, notices[i].action))
			health->noticed[i] = item->event->time;
	return true;
}

const char *health_host(const struct health *health)
{
	return health->status.follower->roster.host ?: health->status.follower->state_dir;
}

static void judge_log(const struct health *health, bool agent, struct findings *findings)
{
	const struct host_status *status = &health->status;
	const struct follower *follower = status->follower;
	uint64_t recent = time_now_ns() - RECENT_NS;

	say_if(*status->fault.text, findings->problems, "The log cannot be read: %s.",
	       status->fault.text);
	say_if(*status->damage.text && !*status->fault.text, findings->problems,
	       "Part of the log cannot be read: %s.", status->damage.text);
	say_if(!status->caught_up && !*status->fault.text, findings->warnings,
	       "The log is still being read.");
	say_if(!follower->reader && !*status->fault.text && status->caught_up, findings->warnings,
	       "There is no log here yet.");
	say_if(!agent && map_count(&follower->roster.live), findings->warnings,
	       "No agent on this machine is writing the log, so live runs may have ended.");
	say_if(status->last_loss > recent, findings->warnings,
	       "Events were lost in the last hour.");
	say_if(status->last_gap > recent, findings->warnings, "There was a gap in the last hour.");
	say_if(status->last_alarm > recent, findings->warnings,
	       "The log raised an alarm in the last hour; see `bailiff events --type agent`.");
	for (size_t i = 0; i < COUNT(notices); i++)
		say_if(health->noticed[i] > recent,
		       notices[i].is_problem ? findings->problems : findings->warnings,
		       "%s in the last hour; see `bailiff events --type agent`.", notices[i].text);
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

	judge_log(health, agent, &findings);
	json_object_set_new(host, "disk", disk_json(status, &findings));
	json_object_set_new(host, "exporters",
			    exporters_json(&health->recipients, status, &findings));
	json_object_set_new(host, "witnesses",
			    witnesses_json(&health->recipients, status, &findings));
	json_object_set_new(host, "state", json_string(state_of(&findings)));
	json_object_set_new(host, "problems", findings.problems);
	json_object_set_new(host, "warnings", findings.warnings);
	return host;
}
