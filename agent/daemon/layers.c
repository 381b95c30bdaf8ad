#include "daemon/layers.h"

#include <pthread.h>

#include "daemon/log_worker.h"
#include "event/fields.h"
#include "workspace/layer.h"

static void *sweep(void *context)
{
	AUTO_FREE char *state_dir = context;

	layers_sweep(state_dir);
	return NULL;
}

void layers_tidy(const struct registry *registry, const struct entry *ended)
{
	const char *state_dir = registry->log.setup.state_dir;
	pthread_t thread;
	char *copy;

	if (ended && !layer_is_abandoned(state_dir, ended->id))
		return;
	copy = xstrdup(state_dir);
	if (pthread_create(&thread, NULL, sweep, copy) == 0)
		pthread_detach(thread);
	else
		sweep(copy);
}

/* It is a record of the host's, since a sandbox's own end with a digest of them all. */
int layers_record_apply(struct registry *registry, const Bailiff__ApplyRequest *request,
			struct error *err)
{
	Bailiff__Event event = agent_record(ACTION_AGENT_APPLY, NULL, 0, NULL);

	if (!request->applied)
		return fail(err, "the request to record an apply is incomplete");
	event.target = request->directory;
	event.applied = request->applied;
	return log_worker_append(registry, &(Bailiff__Event *){ &event }, 1, true, err) < 0 ? -1
											    : 0;
}
