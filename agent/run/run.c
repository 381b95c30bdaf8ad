#include "run/run.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/text.h"
#include "base/wait.h"
#include "control/client.h"
#include "control/credentials.h"
#include "control/member.h"
#include "control/start.h"
#include "event/fields.h"
#include "host/cgroup.h"
#include "run/attest.h"
#include "run/member.h"

#define CALL_ATTEMPTS 5

struct run {
	const struct run_request *request;
	struct run_outcome *outcome;
	bool member; /* `agent` is the launcher, which does all that needs root */
	int agent, lock;
	int own_dirs[OWN_DIR_COUNT];
	char *cgroup;
	struct strings command;
	struct first_process first;
	struct launch launch;
	struct supervisor supervisor;
	struct summary_scope scope;
	struct attesting attesting;
	bool probe_due;
	uint64_t probe_cpu_us;
};

static void run_clear(struct run *run)
{
	launch_clear(&run->launch);
	close_descriptor(&run->agent);
	close_descriptor(&run->lock);
	for (int i = 0; i < OWN_DIR_COUNT; i++)
		close_descriptor(&run->own_dirs[i]);
	free(run->cgroup);
	attesting_clear(&run->attesting);
}

/* Has the agent make what the workload needs to use its gateway. The plan points into `*out`. */
static int ask_for_trust(const struct run *run, struct sandbox_plan *plan, Bailiff__Response **out,
			 struct error *err)
{
	Bailiff__Request request = BAILIFF__REQUEST__INIT;
	Bailiff__TrustRequest body = BAILIFF__TRUST_REQUEST__INIT;
	AUTO(strings_clear) struct strings names = { 0 };

	if (!policy_needs_authority(plan->policy))
		return 0;
	VEC_EACH (secret, &plan->policy->secrets)
		strings_add(&names, secret->name);
	body.secrets = names.items;
	body.n_secrets = names.count;
	request.kind_case = BAILIFF__REQUEST__KIND_TRUST;
	request.trust = &body;
	if (client_call(run->agent, &request, out, err) < 0)
		return -1;
	plan->authority = (*out)->authority;
	plan->stand_ins = (struct strings){ (*out)->stand_ins, (*out)->n_stand_ins, 0 };
	return 0;
}

/* Starts the first process, and in it the main command's, which then waits. */
static int prepare(struct run *run, struct error *err)
{
	const struct run_request *request = run->request;
	struct sandbox_plan plan = {
		.policy = request->policy,
		.user = request->user,
		.layer = &request->workspace->layer,
		.limits = run->outcome->limits,
		.idle = !request->command,
		.fail_on_deny = !request->command && request->fail_on_deny,
		.show_denials = !request->command && request->show_denials,
	};
	AUTO(response_free_auto) Bailiff__Response *trust = NULL;
	sigset_t blocked;
	struct launch_request launch = {
		.words = &run->command,
		.blocked_signals = &blocked,
		.streams = plan.idle ? STREAMS_NONE : STREAMS_DIRECT,
		.uid = request->user->uid,
	};

	if (ask_for_trust(run, &plan, &trust, err) < 0)
		return -1;
	if (supervisor_begin(&run->supervisor, &run->launch, &blocked, err) < 0 ||
	    (plan.idle && !run->member && limits_share(run->cgroup, &plan.limits, err) < 0))
		return -1;
	run->launch.link = run->member ? member_start_first(run->agent, &plan, request->workspace,
							    &run->first, err)
				       : first_start(&plan, run->outcome->sandbox_id, run->cgroup,
						     &run->first, err);
	if (run->launch.link < 0 || launch_prepare(&run->launch, &launch, err) < 0)
		return -1;
	run->outcome->limits = launch_limits(&run->launch);
	request->workspace->size = run->outcome->limits.disk_bytes;
	if (plan.idle && !run->member)
		limits_spare(run->launch.pid);
	return run->member ? member_fill_home(run->agent, &plan, err) : 0;
}

static int confine(struct run *run, struct error *err)
{
	const struct run_request *request = run->request;
	AUTO(name_config_clear) struct name_config names = { 0 };
	AUTO(response_free_auto) Bailiff__Response *response = NULL;
	Bailiff__Request message = BAILIFF__REQUEST__INIT;
	struct start start = {
		.origin = ORIGIN_RUN,
		.policy = request->policy,
		.labels = request->labels,
		.command = &run->command,
		.names = &names,
		.limits = &run->outcome->limits,
		.probing = request->probing,
		.pid = run->launch.pid,
		.uid = request->user->uid,
		.gid = request->user->gid,
	};

	start_settings(request->policy, request->command ? getpid() : 0, &start.settings);
	start.settings.first_pid = run->first.pid;
	start.settings.alarm = run->first.alarm;
	start.settings.attests = request->attest;
	start.settings.lists_changes = request->record_changes || request->attest;
	if (start.settings.lists_changes && start.settings.audit_writes == AUDIT_NONE)
		start.settings.audit_writes = AUDIT_FIRST;
	message.kind_case = BAILIFF__REQUEST__KIND_START;
	if (name_config_read_root("/", &names, err) < 0 ||
	    start_send(run->agent, &start, &message, &message.start, &response, err) < 0)
		return -1;
	run->scope = (struct summary_scope){ request->state_dir, run->outcome->sandbox_id,
					     .from = { response->segment, response->offset },
					     .skips_changes = !request->record_changes };
	run->probe_due = response->probe_due;
	return 0;
}

/* The limits and the usage are the workload's, so the probe is kept out of them and the CPU time.
 */
static int probe(struct run *run, struct error *err)
{
	AUTO_FREE char *waiting = xasprintf("%s/" COMMAND_CGROUP, run->cgroup, 1);
	struct lifted_limits lifted = { 0 };
	struct usage before = { 0 }, after = { 0 };
	struct error ignored;
	int result;

	limits_lift(run->cgroup, &lifted);
	if (!run->request->command)
		limits_lift(waiting, &lifted);
	usage_read(run->cgroup, &before);
	result = run->request->probe(run->request, run->outcome->sandbox_id, err);
	usage_read(run->cgroup, &after);
	run->probe_cpu_us = after.cpu_us - MIN(before.cpu_us, after.cpu_us);
	return limits_restore(&lifted, result < 0 ? &ignored : err) < 0 ? -1 : result;
}

/* A probe, or the wait for one, gives a caller time to change its mind. */
static int check_wanted(const struct run *run, struct error *err)
{
	int number = run->request->probing ? signal_pending_ending() : 0;

	if (number)
		error_set(err, EINTR, "SIG%s came before the command had started",
			  sigabbrev_np(number));
	return number ? -1 : 0;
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
	run->outcome->name = xstrdup(response->name);
	run->cgroup = field_text(response->cgroup);
	if (run->member)
		return 0;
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

	if (!run->member && workspace_create(request->workspace, layer, err) < 0)
		return -1;
	run->outcome->limits.disk_bytes = request->workspace->size;
	return 0;
}

static int start_workspace(struct run *run, struct error *err)
{
	if (!run->member)
		return workspace_start(run->request->workspace, run->launch.pid, err);
	workspace_start_remote(run->request->workspace, &run->launch.layer_top);
	return 0;
}

/* Starts a new agent after the last has gone, and tells it that the sandbox is still ours. */
static int reconnect(struct run *run, struct error *err)
{
	Bailiff__Request request = BAILIFF__REQUEST__INIT;

	request.kind_case = BAILIFF__REQUEST__KIND_CLAIM;
	request.claim = run->outcome->sandbox_id;
	close_descriptor(&run->agent);
	if (run->member) {
		first_end(&run->first);
		return fail(err, LAUNCHER_PROGRAM " has gone away");
	}
	run->agent = client_reconnect(run->request->state_dir, err);
	return run->agent < 0 ? -1 : client_call(run->agent, &request, NULL, err);
}

/*
 * Waits for the workload, reconnecting as needed. False if it ended and no agent could be reached.
 */
static bool await_exit(struct run *run, struct error *err)
{
	while (!supervisor_wait(&run->supervisor, run->agent)) {
		if (reconnect(run, err) == 0 || err->code == ECONNRESET)
			continue;
		close_descriptor(&run->agent);
		if (run->supervisor.exited && wait_given_up(err))
			return false;
		warn("the sandbox is still confined, but no agent collects its events: %s",
		     err->text);
	}
	return true;
}

/* Lets the workload run, and waits for its end. Fails if there is no agent by then. */
static int supervise(struct run *run, struct error *err)
{
	const struct run_request *request = run->request;
	struct run_outcome *outcome = run->outcome;
	AUTO(summary_watch_free_auto) struct summary_watch *watch = NULL;
	bool agent_left;

	if (request->command && request->show_denials)
		run->supervisor.watch = watch = summary_watch_new(&run->scope);
	if (request->held)
		run->supervisor.hold = STDIN_FILENO;
	supervisor_start(&run->supervisor, run->cgroup, outcome->limits.timeout_ms);
	wait_set_duty(supervisor_step, &run->supervisor);
	if (request->command && launch_release(&run->launch, err) < 0)
		error_print(err);
	agent_left = await_exit(run, err);
	wait_set_duty(NULL, NULL);
	first_end(&run->first);
	supervisor_end(&run->supervisor);
	run_outcome_take(outcome, &run->supervisor);
	usage_read(run->cgroup, &outcome->usage);
	outcome->usage.cpu_us -= MIN(outcome->usage.cpu_us, run->probe_cpu_us);
	return agent_left ? 0 : -1;
}

/* For a request that may be repeated, to whichever agent there is by now. */
static int call_agent(struct run *run, const Bailiff__Request *request, Bailiff__Response **out,
		      struct error *err)
{
	for (int attempt = 1;; attempt++) {
		if ((run->agent >= 0 || reconnect(run, err) == 0) &&
		    client_call(run->agent, request, out, err) == 0)
			return 0;
		if (err->code != ECONNRESET || attempt == CALL_ATTEMPTS)
			return -1;
		close_descriptor(&run->agent);
	}
}

/* The first call has the log catch up, and the second records what follows from it. */
static int record_files(struct run *run, struct error *err)
{
	AUTO(response_free_auto) Bailiff__Response *response = NULL;
	Bailiff__Request request = BAILIFF__REQUEST__INIT;
	struct summary_scope scope = run->scope;
	struct stat cgroup;

	if (stat(run->cgroup, &cgroup) < 0)
		return fail_errno(err, "cannot examine %s", run->cgroup);
	run->attesting.cgroup = cgroup.st_ino;
	request.kind_case = BAILIFF__REQUEST__KIND_FILES;
	request.files = &(Bailiff__FilesRequest)BAILIFF__FILES_REQUEST__INIT;
	if (cgroup_kill(run->cgroup, err) < 0 || call_agent(run, &request, &response, err) < 0)
		return -1;
	scope.until = (struct log_position){ response->segment, response->offset };
	request.files = attesting_end(&run->attesting, &scope);
	return call_agent(run, &request, NULL, err);
}

static int finish(struct run *run, struct error *err)
{
	Bailiff__Request request = BAILIFF__REQUEST__INIT;
	Bailiff__SandboxEnd end = BAILIFF__SANDBOX_END__INIT;

	end.cause = (char *)run_outcome_cause(run->outcome);
	end.status = run->supervisor.status;
	request.kind_case = BAILIFF__REQUEST__KIND_FINISH;
	request.finish = &end;
	/* Kill what is left ourselves, since there may be no agent. */
	if (!run->member && cgroup_kill(run->cgroup, err) < 0)
		return -1;
	return call_agent(run, &request, NULL, err);
}

/* Ends a sandbox whose command was never started. `err` says why not. */
static void abandon(struct run *run, const struct error *err)
{
	struct error ignored;

	run->supervisor.status = RUN_FAILURE;
	first_end(&run->first);
	/* If the agent is not answering, just kill. It will find the sandbox abandoned later. */
	if (wait_given_up(err))
		cgroup_kill(run->cgroup, &ignored);
	else
		finish(run, &ignored);
}

int run_workload(const struct run_request *request, struct run_outcome *outcome, struct error *err)
{
	AUTO(run_clear)
	struct run run = {
		.request = request,
		.outcome = outcome,
		.member = acting_as_member(),
		.agent = -1,
		.lock = -1,
		.own_dirs = { -1, -1 },
		.command = { .items = request->command },
		.first = { .pidfd = -1 },
		.attesting = ATTESTING_INIT,
	};
	const struct attested_run attested = { request->policy, request->tables, request->user,
					       &request->workspace->view,
					       request->workspace->directory };
	struct error ignored;
	int result;

	launch_init(&run.launch);
	while (request->command && request->command[run.command.count])
		run.command.count++;
	if ((run.member &&
	     member_check_plan(request->policy, request->user,
			       request->probing == BAILIFF__PROBING__ALWAYS, err) < 0) ||
	    (request->attest && attesting_begin(&run.attesting, &attested, err) < 0) ||
	    create(&run, err) < 0)
		return -1;
	if (create_layer(&run, err) < 0 || prepare(&run, err) < 0 || confine(&run, err) < 0 ||
	    (run.probe_due && probe(&run, err) < 0) || check_wanted(&run, err) < 0 ||
	    start_workspace(&run, err) < 0 ||
	    (request->when_ready && request->when_ready(outcome->name, err) < 0)) {
		abandon(&run, err);
		return -1;
	}
	result = supervise(&run, err);
	if (result == 0 && request->attest && record_files(&run, err) < 0) {
		warn("the run cannot be attested: %s", err->text);
		/* An answer may still be on its way, and the connection takes no other request. */
		result = wait_given_up(err) ? -1 : 0;
	}
	if (result < 0)
		cgroup_kill(run.cgroup, &ignored);
	else
		result = finish(&run, err);
	if (result < 0 || summary_read(&run.scope, &outcome->summary, err) < 0)
		return add_context(
			err, "the workload ended with status %d, but its record is not complete",
			outcome->status);
	run_outcome_take_trip(outcome);
	return 0;
}

void run_outcome_take(struct run_outcome *outcome, const struct supervisor *supervisor)
{
	outcome->timed_out = supervisor->timed_out;
	outcome->status = supervisor->timed_out ? RUN_TIMEOUT : supervisor->status;
	outcome->began_ns = supervisor_began_ns(supervisor);
	outcome->wall_ms = supervisor->exited_ms - supervisor->began_ms;
	outcome->usage = supervisor->usage;
}

bool run_outcome_take_trip(struct run_outcome *outcome)
{
	if (!outcome->summary.ended || !is(outcome->summary.cause, CAUSE_RULE))
		return false;
	outcome->status = STATUS_RULE;
	outcome->timed_out = false;
	return true;
}

/* An OOM kill counts as the cause only if the workload then failed. */
const char *run_outcome_cause(const struct run_outcome *outcome)
{
	if (outcome->timed_out)
		return "timeout";
	return outcome->usage.oom_kills && outcome->status ? "memory" : "exited";
}

void run_outcome_clear(struct run_outcome *outcome)
{
	free(outcome->name);
	free(outcome->sandbox_id);
	free(outcome->not_run);
	summary_clear(&outcome->summary);
}
