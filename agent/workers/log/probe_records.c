#include "workers/log/probe_records.h"

#include <string.h>

#include "base/clock.h"
#include "event/actions.h"
#include "workers/log/intake.h"

static int append(const struct tracked *sandbox, Bailiff__Event *given, struct error *err)
{
	Bailiff__Event record = BAILIFF__EVENT__INIT;

	if (!given->probe || event_type(given) != TYPE_PROBE || event_is(given, ACTION_PROBE_EVENT))
		return fail(err, "that is no record of a probe's");
	if (event_is(given, ACTION_PROBE_START) && sandbox->live->probe_until > time_now_ns())
		return fail(err, "%s is being probed already; try again in a minute",
			    sandbox->name);
	/* A probe ends itself even if it cannot tell whether its start was recorded. */
	if (event_is(given, ACTION_PROBE_END) && given->probe->pid != sandbox->live->probe_pid)
		return 0;
	record.type = given->type;
	record.action = given->action;
	record.sandbox_id = sandbox->id;
	record.target = given->target;
	record.rule = given->rule;
	record.detail = given->detail;
	record.probe = given->probe;
	return log_append(sandbox->recorder->log, &record, err);
}

int probe_records_append(struct tracked *sandbox, const Bailiff__ProbeRequest *request,
			 struct log_position *position, struct error *err)
{
	struct recorder *recorder = sandbox->recorder;

	intake_collect(recorder);
	if (log_flush(recorder->log, err) < 0)
		return -1;
	*position = log_writer_position(recorder->log);
	for (size_t i = 0; i < request->n_records; i++)
		if (append(sandbox, request->records[i], err) < 0)
			return -1;
	/* A launch waits for no disk. The next checkpoint covers these. */
	return request->before_start ? log_flush(recorder->log, err) : log_sync(recorder->log, err);
}
