#include "run/run.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <time.h>

#include "base/clock.h"
#include "base/wait.h"
#include "control/client.h"
#include "control/start.h"
#include "event/fields.h"
#include "host/cgroup.h"
#include "run/supervise.h"

#define FINISH_ATTEMPTS 5
/* How long to wait for a killed workload. One that is stuck in a dead filesystem never exits. */
#define DYING_MS 30000

struct run {
	const struct run_request *request;
	struct run_outcome *outcome;
	int agent, lock;
	int own_dirs[OWN_DIR_COUNT];
	char *cgroup;
	struct launch launch;
	struct supervisor supervisor;
	struct log_position position;
};

static void run_clear(struct run *run)
{
	close_descriptor(&run->launch.channel);
	close_descriptor(&run->agent);
	close_descriptor(&run->lock);
	for (int i = 0; i < OWN_DIR_COUNT; i++)
		close_descriptor(&run->own_dirs[i]);
	free(run->cgroup);
}

static int confine(struct run *run, struct error *err)
{
	const struct run_request *request = run->request;
	AUTO(name_config_clear) struct name_config names = { 0 };
	AUTO(response_free_auto) Bailiff__Response *response = NULL;
	Bailiff__Request message = BAILIFF__REQUEST__INIT;
	struct strings command = { .items = request->command };
	struct start start = {
		.origin = ORIGIN_RUN,
		.policy = request->policy,
		.labels = request->labels,
		.command = &command,
		.names = &names,
		.pid = run->launch.pid,
		.uid = request->user->uid,
		.gid = request->user->gid,
	};

	while (command.items[command.count])
		command.count++;
	start_settings(request->policy, getpid(), &start.settings);
	start.settings.lists_changes = request->record_changes;
	if (request->record_changes && start.settings.audit_writes == AUDIT_NONE)
		start.settings.audit_writes = AUDIT_FIRST;
	message.kind_case = BAILIFF__REQUEST__KIND_START;
	if (name_config_read_root("/", &names, err) < 0 ||
	    start_send(run->agent, &start, &message, &message.start, &response, err) < 0)
		return -1;
	run->position = (struct log_position){ response->segment, response->offset };
	return 0;
}

static int create(struct run *run, struct error *err)
{
	AUTO(response_free_auto) Bailiff__Response *response = NULL;
	Bailiff__Request request = BAILIFF__REQUEST__INIT;

	request.kind_case = BAILIFF__REQUEST__KIND_CREATE;
	request.create = (char *)run->request->name;
	run->agent = client_connect_or_start(run->request->state_dir, err);
	if (run->agent < 0 || client_call(run->agent, &request, &response, err) < 0)
		return -1;
	run->outcome->sandbox_id = xstrdup(response->sandbox_id);
	run->cgroup = field_text(response->cgroup);
	/*
	 * The BPF programs know these directories by their dentries, so keep those alive if the
	 * agent dies.
	 */
	run->own_dirs[0] = open(run->request->state_dir, O_PATH | O_CLOEXEC);
	run->own_dirs[1] = open(RUN_DIR, O_PATH | O_CLOEXEC);
	run->lock = cgroup_lock(run->cgroup, err);
	if (run->lock < 0)
		return -1;
	return limits_apply(run->cgroup, &run->request->policy->limits, &run->outcome->limits, err);
}

static int create_layer(const struct run *run, struct error *err)
{
	const struct run_request *request = run->request;
	struct layer_request layer = { request->state_dir, request->name, run->outcome->sandbox_id,
				       .policy = request->policy, .user = request->user };

	return workspace_create(request->workspace, layer, err);
}

/* Starts a new agent after the last has gone, and tells it that the sandbox is still ours. */
static int reconnect(struct run *run, struct error *err)
{
	Bailiff__Request request = BAILIFF__REQUEST__INIT;

	request.kind_case = BAILIFF__REQUEST__KIND_CLAIM;
	request.claim = run->outcome->sandbox_id;
	close_descriptor(&run->agent);
	run->agent = client_reconnect(run->request->state_dir, err);
	return run->agent < 0 ? -1 : client_call(run->agent, &request, NULL, err);
}

static void kill_for_time(struct run *run)
{
	struct error err;

	run->outcome->timed_out = true;
	run->supervisor.deadline_ms = monotonic_ms() + DYING_MS;
	if (cgroup_kill(run->cgroup, &err) < 0)
		error_print(&err);
}

/* Runs during waits for an agent, so that signals and the time limit are still handled. */
static void supervise_while_waiting(void *context)
{
	struct run *run = context;
	uint64_t deadline = run->supervisor.deadline_ms;

	if (!supervisor_step(&run->supervisor, run->launch.pid) && !run->outcome->timed_out &&
	    deadline && monotonic_ms() >= deadline)
		kill_for_time(run);
}

/*
 * Waits for the workload, reconnecting as needed. False if it ended and no agent could be reached.
 */
static bool await_exit(struct run *run, struct error *err)
{
	enum wake wake;

	while ((wake = supervisor_wait(&run->supervisor, run->launch.pid, run->agent)) !=
	       WAKE_EXITED) {
		if (wake == WAKE_TIMEOUT && run->outcome->timed_out) {
			warn("process %d was killed, but is stuck in the kernel", run->launch.pid);
			break;
		}
		if (wake == WAKE_TIMEOUT) {
			kill_for_time(run);
		} else if (reconnect(run, err) < 0 && err->code != ECONNRESET) {
			close_descriptor(&run->agent);
			if (run->supervisor.exited && wait_given_up(err))
				return false;
			warn("the sandbox is still confined, but no agent collects its events: %s",
			     err->text);
		}
	}
	return true;
}

/* Lets the workload run, and waits for its end. Fails if there is no agent by then. */
static int supervise(struct run *run, struct error *err)
{
	struct run_outcome *outcome = run->outcome;
	uint64_t timeout = outcome->limits.timeout_ms, began = monotonic_ms();
	uint64_t booted = time_of_boot_ns();
	AUTO_FREE char *events = xasprintf("%s/cgroup.events", run->cgroup);
	AUTO_CLOSE int cgroup_events = open(events, O_RDONLY | O_CLOEXEC);
	struct timespec now;
	bool agent_left;

	run->supervisor.cgroup_events = cgroup_events;
	if (timeout)
		supervisor_keep_time(&run->supervisor, began + timeout);
	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	wait_set_duty(supervise_while_waiting, run);
	if (launch_release(&run->launch, err) < 0)
		error_print(err);
	agent_left = await_exit(run, err);
	wait_set_duty(NULL, NULL);
	/* If the clock was set back during the run, move the start back by as much. */
	outcome->began_ns = now.tv_sec * NS_PER_SECOND + now.tv_nsec -
			    (booted - MIN(booted, time_of_boot_ns()));
	outcome->wall_ms =
		(run->supervisor.exited ? run->supervisor.exited_ms : monotonic_ms()) - began;
	outcome->status = outcome->timed_out ? RUN_TIMEOUT : run->supervisor.status;
	outcome->usage.memory_peak = run->supervisor.max_resident;
	usage_read(run->cgroup, &outcome->usage);
	return agent_left ? 0 : -1;
}

/* An OOM kill counts as the cause only if the workload then failed. */
static char *cause_of(const struct run_outcome *outcome)
{
	if (outcome->timed_out)
		return "timeout";
	return outcome->usage.oom_kills && outcome->status ? "memory" : "exited";
}

static int finish(struct run *run, struct error *err)
{
	Bailiff__Request request = BAILIFF__REQUEST__INIT;
	Bailiff__SandboxEnd end = BAILIFF__SANDBOX_END__INIT;

	end.cause = cause_of(run->outcome);
	end.status = run->supervisor.status;
	request.kind_case = BAILIFF__REQUEST__KIND_FINISH;
	request.finish = &end;
	/* Kill what is left ourselves, since there may be no agent. */
	if (cgroup_kill(run->cgroup, err) < 0)
		return -1;
	for (int attempt = 1;; attempt++) {
		if ((run->agent >= 0 || reconnect(run, err) == 0) &&
		    client_call(run->agent, &request, NULL, err) == 0)
			return 0;
		if (err->code != ECONNRESET || attempt == FINISH_ATTEMPTS)
			return -1;
		close_descriptor(&run->agent);
	}
}

int run_workload(const struct run_request *request, struct run_outcome *outcome, struct error *err)
{
	AUTO(run_clear)
	struct run run = {
		.request = request,
		.outcome = outcome,
		.agent = -1,
		.lock = -1,
		.own_dirs = { -1, -1 },
		.launch = { .policy = request->policy,
			    .user = request->user,
			    .layer = &request->workspace->layer,
			    .command = request->command,
			    .channel = -1 },
	};
	struct error ignored;
	int result;

	if (create(&run, err) < 0 ||
	    supervisor_begin(&run.supervisor, &run.launch.signal_mask, err) < 0)
		return -1;
	run.launch.cgroup = run.cgroup;
	run.launch.tmp_bytes = outcome->limits.tmp_bytes;
	if (create_layer(&run, err) < 0 || launch_prepare(&run.launch, err) < 0 ||
	    confine(&run, err) < 0 ||
	    (request->before_start &&
	     request->before_start(request, outcome->sandbox_id, err) < 0) ||
	    workspace_start(request->workspace, run.launch.pid, err) < 0) {
		run.supervisor.status = RUN_FAILURE;
		/*
		 * If the agent is not answering, just kill. It will find the sandbox abandoned
		 * later.
		 */
		if (wait_given_up(err))
			cgroup_kill(run.cgroup, &ignored);
		else
			finish(&run, &ignored);
		return -1;
	}
	result = supervise(&run, err);
	if (result < 0)
		cgroup_kill(run.cgroup, &ignored);
	else
		result = finish(&run, err);
	supervisor_end(&run.supervisor);
	if (result < 0 || summary_read(request->state_dir, &run.position, outcome->sandbox_id,
				       &outcome->summary, err) < 0)
		return add_context(
			err, "the workload ended with status %d, but its record is not complete",
			outcome->status);
	return 0;
}

void run_outcome_clear(struct run_outcome *outcome)
{
	free(outcome->sandbox_id);
	summary_clear(&outcome->summary);
}
