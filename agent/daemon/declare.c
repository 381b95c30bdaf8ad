#include "daemon/declare.h"

#include "daemon/log_worker.h"
#include "event/fields.h"

int declare(struct registry *registry, const Bailiff__DeclareRequest *request,
	    Bailiff__Caller *caller, struct error *err)
{
	size_t count = request->n_targets;
	AUTO_FREE Bailiff__Event *events = xcalloc(count + 1, sizeof(*events));
	AUTO_FREE Bailiff__Event **list = xcalloc(count + 1, sizeof(Bailiff__Event *));
	enum action action = request->accepted   ? ACTION_AGENT_ACCEPT
			     : request->withdraw ? ACTION_AGENT_WITHDRAW
						 : ACTION_AGENT_APPROVE;
	int result;

	if (!count || !*request->because)
		return fail(err, "the request is incomplete");
	for (size_t i = 0; i < count; i++) {
		events[i] = agent_record(action, request->targets[i], 0, request->because);
		events[i].accepted = request->accepted;
		events[i].caller = caller;
		list[i] = &events[i];
	}
	result = log_worker_append(registry, list, count, true, err);
	return result > 0 ? fail(err, "the record has not reached the disk; is that full?")
			  : result;
}
