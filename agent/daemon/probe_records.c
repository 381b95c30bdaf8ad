#include "daemon/probe_records.h"

#include <string.h>

#include "base/clock.h"

static int append(struct registry *registry, const struct entry *entry, Bailiff__Event *given,
		  struct error *err)
{
	Bailiff__Event record = BAILIFF__EVENT__INIT;

	if (!given->probe || strcmp(given->action, "event") == 0)
		return fail(err, "that is no record of a probe's");
	if (strcmp(given->action, "start") == 0 && entry->live->probe_until > time_now_ns())
		return fail(err, "%s is being probed already; try again in a minute", entry->name);
	record.type = "probe";
	record.action = given->action;
	record.sandbox_id = (char *)entry->id;
	record.target = given->target;
	record.rule = given->rule;
	record.detail = given->detail;
	record.probe = given->probe;
	return log_append(registry->log, &record, err);
}

int probe_serve(struct registry *registry, const Bailiff__ProbeRequest *request,
		Bailiff__Response *response, struct error *err)
{
	const struct entry *entry = registry_find(registry, request->sandbox);
	struct log_position position;

	response->missing = !entry || !entry->live || entry->cause;
	if (response->missing)
		return 0;
	registry_collect(registry);
	if (log_flush(registry->log, err) < 0)
		return -1;
	position = log_writer_position(registry->log);
	response->segment = position.segment;
	response->offset = position.offset;
	for (size_t i = 0; i < request->n_records; i++)
		if (append(registry, entry, request->records[i], err) < 0)
			return -1;
	return log_sync(registry->log, err);
}

