#include "control/unload.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "control/client.h"
#include "control/start.h"
#include "control/table_cache.h"
#include "host/cgroup.h"
#include "kernel/programs.h"

#define PATIENCE_MS 30000
#define PAUSE_US 20000

static int refuse(struct error *err, size_t running)
{
	error_set(err, EBUSY,
		  "%zu %s running, and would be left unconfined; `bailiff ps` lists them, "
		  "`bailiff detach` frees an attached one, and `bailiff unload --force` kills them "
		  "first",
		  running, running == 1 ? "sandbox is" : "sandboxes are");
	return -1;
}

/* An attached sandbox outlives its processes, so the agent has to be told. */
static void end_attached(int agent)
{
	AUTO(response_free_auto) Bailiff__Response *list = NULL;
	Bailiff__Request request = BAILIFF__REQUEST__INIT;
	struct error ignored;

	request.kind_case = BAILIFF__REQUEST__KIND_KILL;
	client_ask(agent, BAILIFF__REQUEST__KIND_LIST, &list, &ignored);
	for (size_t i = 0; list && i < list->n_sandboxes; i++) {
		request.kill = list->sandboxes[i]->start->sandbox_id;
		if (strcmp(list->sandboxes[i]->start->start->origin, ORIGIN_RUN) != 0)
			client_call(agent, &request, NULL, &ignored);
	}
}

/* Returns 1 while an agent is still ending sandboxes. */
static int dismiss_agent(bool force, struct error *err)
{
	AUTO(response_free_auto) Bailiff__Response *hello = NULL;
	AUTO_CLOSE int agent = client_connect(&hello, err);

	if (agent < 0)
		return err->code == ENOENT ? 0 : -1;
	if (!hello->on_demand) {
		error_set(err, EBUSY, "an agent is running as a service (pid %u); stop it first",
			  hello->pid);
		return -1;
	}
	if (force)
		end_attached(agent);
	return client_ask(agent, BAILIFF__REQUEST__KIND_RETIRE, NULL, err) == 0;
}

static int empty_host(bool force, struct error *err)
{
	for (uint64_t deadline = monotonic_ms() + PATIENCE_MS;; usleep(PAUSE_US)) {
		size_t running = cgroup_count_running();
		int busy, alive;

		if (running && !force)
			return refuse(err, running);
		busy = dismiss_agent(force, err);
		alive = busy < 0 ? -1 : force ? cgroup_kill_all(err) : 0;
		if (alive < 0)
			return -1;
		if (!busy && !alive)
			return 0;
		if (monotonic_ms() >= deadline)
			return fail(err, "sandboxes are still ending; try again");
	}
}

int agent_unload(bool force, struct error *err)
{
	AUTO_CLOSE int starting =
		host_check_root(err) < 0 ? -1 : control_lock(START_LOCK, START_WAIT_MS, err);
	AUTO_CLOSE int lock = -1;
	AUTO_FREE char *cgroups = NULL;
	struct error ignored;

	if (starting < 0 || empty_host(force, err) < 0)
		return -1;
	lock = control_lock(AGENT_LOCK, PATIENCE_MS, err);
	if (lock < 0 || programs_remove(err) < 0)
		return -1;
	table_cache_clear(TABLE_CACHE_DIR);
	if (cgroup_path("", &cgroups, &ignored) < 0)
		return 0;
	/* The agent lets go of its lock a moment before it leaves its cgroup. */
	for (uint64_t deadline = monotonic_ms() + PATIENCE_MS;
	     !cgroup_is_empty(cgroups) && monotonic_ms() < deadline;)
		usleep(PAUSE_US);
	return cgroup_remove(cgroups, err);
}
