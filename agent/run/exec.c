#include "run/exec.h"

#include <errno.h>

#include "base/text.h"
#include "base/wait.h"
#include "control/client.h"
#include "control/digest_rules.h"
#include "control/member.h"
#include "control/member_policy.h"
#include "control/start.h"
#include "control/tool_records.h"
#include "event/fields.h"
#include "event/started.h"
#include "run/member.h"
#include "secrets/variables.h"

#define CALL_ATTEMPTS 5

int exec_find(const char *name, struct exec_sandbox *sandbox, struct error *err)
{
	sandbox->agent = client_describe(sandbox->state_dir, name, &sandbox->found, err);
	if (sandbox->agent < 0)
		return -1;
	sandbox->record = sandbox->found->sandboxes[0]->start;
	if (!is(start_origin(sandbox->record->start), ORIGIN_RUN))
		return fail(err,
			    "%s was attached, and `exec` works only in a sandbox of `start` or "
			    "`run`",
			    name);
	return 0;
}

void exec_sandbox_clear(struct exec_sandbox *sandbox)
{
	close_descriptor(&sandbox->agent);
	response_free_auto(&sandbox->found);
	view_clear(&sandbox->workspace.view);
}

/* Starts a new agent if the last has gone. Both of our requests may be repeated. */
static int call_agent(struct exec_sandbox *sandbox, const Bailiff__Request *request,
		      Bailiff__Response **out, struct error *err)
{
	for (int attempt = 1; client_call(sandbox->agent, request, out, err) < 0; attempt++) {
		if (err->code != ECONNRESET || attempt == CALL_ATTEMPTS)
			return -1;
		close_descriptor(&sandbox->agent);
		sandbox->agent = client_reconnect(sandbox->state_dir, err);
		if (sandbox->agent < 0)
			return -1;
	}
	return 0;
}

static int join(const struct exec_sandbox *sandbox, struct error *err)
{
	const char *id = sandbox->record->sandbox_id;

	return acting_as_member() ? member_connect_first(sandbox->agent, id, err)
				  : first_connect(id, err);
}

static int prepare(const struct exec_sandbox *sandbox, const struct exec_request *request,
		   struct launch *launch, struct supervisor *supervisor, struct error *err)
{
	const Bailiff__Event *record = sandbox->record;
	sigset_t blocked;
	struct launch_request command = {
		.words = &request->words,
		.environment = &request->environment,
		.directory = request->directory,
		.blocked_signals = &blocked,
		.streams = STREAMS_RELAYED,
		.uid = record->start->uid,
	};

	launch->link = join(sandbox, err);
	if (launch->link < 0 && err->code == ENOENT)
		error_set(err, ESRCH,
			  "%s has ended, or was started by a version of bailiff without `exec`",
			  record->sandbox);
	else if (launch->link < 0 && err->code == ECONNREFUSED)
		error_set(err, ESRCH, "%s has ended", record->sandbox);
	if (launch->link < 0)
		return -1;
	return supervisor_begin(supervisor, launch, &blocked, err) < 0
		       ? -1
		       : launch_prepare(launch, &command, err);
}

static int call_with_tool(struct exec_sandbox *sandbox, struct policy_tool *tool,
			  const Bailiff__Request *plain, Bailiff__Response **out, struct error *err)
{
	const struct policy holder = command_holder_of(tool);
	AUTO(name_config_clear) struct name_config names = { 0 };
	AUTO_MESSAGE Bailiff__MemberPolicy *for_launcher = NULL;
	AUTO_MESSAGE Bailiff__CommandPolicy *for_agent = NULL;
	Bailiff__CommandRequest body = *plain->command;
	Bailiff__Request message = *plain;

	if (acting_as_member()) {
		body.member_policy = for_launcher = member_policy_describe(&holder);
	} else {
		if (name_config_read_root("/", &names, err) < 0)
			return -1;
		digest_rules_prepare(tool->policy);
		body.policy = for_agent = command_policy_of(&holder);
		body.hosts = field_of(names.hosts);
	}
	message.command = &body;
	if (call_agent(sandbox, &message, out, err) < 0)
		return -1;
	return *(*out)->tool ? 0 : fail(err, "the agent is too old for `exec -p`; restart it");
}

/*
 * The command must not be released without this: the sandbox may be leaving the kernel, and the
 * command's own policy does not bind it yet.
 */
static int be_admitted(struct exec_sandbox *sandbox, const struct exec_request *request,
		       const struct launch *launch, Bailiff__Response **out, struct error *err)
{
	Bailiff__Request message = BAILIFF__REQUEST__INIT;
	Bailiff__CommandRequest body = BAILIFF__COMMAND_REQUEST__INIT;
	AUTO(strings_clear) struct strings secrets = { 0 };
	AUTO_FREE ProtobufCBinaryData *values = NULL, *words = fields_of(&request->words);
	AUTO_FREE ProtobufCBinaryData *environment = fields_of(&request->environment);

	body.words = words;
	body.n_words = request->words.count;
	body.environment = environment;
	body.n_environment = request->environment.count;
	start_command_secrets(&request->words, &request->environment, &secrets);
	if (request->tool)
		secret_values_add(&request->tool->policy->vars, &secrets);
	body.pid = launch->pid;
	body.command_id = launch->ready->command_id;
	body.sandbox_id = sandbox->record->sandbox_id;
	body.secrets = values = fields_of(&secrets);
	body.n_secrets = secrets.count;
	body.lists_changes = request->before != NULL;
	message.kind_case = BAILIFF__REQUEST__KIND_COMMAND;
	message.command = &body;
	return request->tool ? call_with_tool(sandbox, request->tool, &message, out, err)
			     : call_agent(sandbox, &message, out, err);
}

static void supervise(const struct exec_sandbox *sandbox, const struct exec_request *request,
		      const struct summary_scope *scope, struct supervisor *supervisor,
		      struct run_outcome *outcome)
{
	AUTO(summary_watch_free_auto) struct summary_watch *watch = NULL;
	AUTO_FREE char *cgroup = field_text(sandbox->record->start->cgroup);
	struct error err;

	if (request->show_denials)
		supervisor->watch = watch = summary_watch_new(scope);
	supervisor_start(supervisor, cgroup, request->timeout_ms);
	wait_set_duty(supervisor_step, supervisor);
	if (launch_release(supervisor->launch, &err) < 0) {
		error_print(&err);
		outcome->not_run = xstrdup(err.text);
	}
	wait_set_duty(NULL, NULL);
	supervisor_wait(supervisor, -1);
	supervisor_end(supervisor);
	launch_leave(supervisor->launch);
}

static int read_back(struct exec_sandbox *sandbox, bool monitor_lost, struct summary_scope *scope,
		     struct summary *out, struct error *err)
{
	AUTO(response_free_auto) Bailiff__Response *response = NULL;
	Bailiff__Request message = BAILIFF__REQUEST__INIT;
	Bailiff__CollectRequest body = BAILIFF__COLLECT_REQUEST__INIT;
	AUTO_CLOSE int other = monitor_lost ? join(sandbox, err) : -1;

	body.sandbox_id = sandbox->record->sandbox_id;
	body.ending = monitor_lost && other < 0;
	message.kind_case = BAILIFF__REQUEST__KIND_COLLECT;
	message.collect = &body;
	if (call_agent(sandbox, &message, &response, err) < 0)
		return -1;
	scope->until = (struct log_position){ response->segment, response->offset };
	return summary_read(scope, out, err);
}

/* The summary has the sandbox's cause if that has ended. It is the command's only if it died too.
 */
static void settle_cause(struct run_outcome *outcome, const struct supervisor *supervisor)
{
	struct summary *summary = &outcome->summary;
	bool with_sandbox =
		(summary->ended || supervisor->lost) && outcome->status == 128 + SIGKILL;

	if (run_outcome_take_trip(outcome))
		return;
	if (with_sandbox && is(summary->cause, "timeout")) {
		outcome->timed_out = true;
		outcome->status = RUN_TIMEOUT;
		outcome->limits.timeout_ms = supervisor->launch->ready->timeout_ms;
	}
	free(summary->cause);
	summary->cause = xstrdup(with_sandbox && !outcome->timed_out ? "killed"
								     : run_outcome_cause(outcome));
}

int exec_run(struct exec_sandbox *sandbox, struct exec_request *request,
	     struct run_outcome *outcome, struct error *err)
{
	AUTO(response_free_auto) Bailiff__Response *admitted = NULL;
	AUTO(launch_clear) struct launch launch;
	struct summary *summary = &outcome->summary;
	struct supervisor supervisor;
	struct summary_scope scope;

	launch_init(&launch);
	if (prepare(sandbox, request, &launch, &supervisor, err) < 0)
		return -1;
	if (launch.layer_top >= 0)
		sandbox->workspace.view =
			(struct view){ field_text(launch.ready->layer_directory),
				       TAKE_FD(launch.layer_top), .midway = true };
	if (request->before)
		inventory_take(request->policy, &sandbox->workspace.view, request->before);
	if (be_admitted(sandbox, request, &launch, &admitted, err) < 0)
		return -1;
	request->fail_on_deny |= launch.ready->fail_on_deny;
	request->show_denials |= launch.ready->show_denials;
	*outcome = (struct run_outcome){
		.name = xstrdup(sandbox->record->sandbox),
		.sandbox_id = xstrdup(sandbox->record->sandbox_id),
		.command_id = launch.ready->command_id,
		.limits = launch_limits(&launch),
	};
	outcome->limits.timeout_ms = request->timeout_ms;
	scope = (struct summary_scope){ sandbox->state_dir, outcome->sandbox_id,
					outcome->command_id,
					.from = { admitted->segment, admitted->offset },
					.skips_changes = !request->before };
	supervise(sandbox, request, &scope, &supervisor, outcome);
	run_outcome_take(outcome, &supervisor);
	if (read_back(sandbox, supervisor.lost, &scope, summary, err) < 0)
		return add_context(
			err, "the command ended with status %d, but its record is not complete",
			outcome->status);
	/* The sandbox's probe came before the command's records. */
	summary->failed_trials += admitted->failed_trials;
	summary->breached |= admitted->breached;
	/* A command that is missing leaves no record to take these from. */
	if (!summary->name) {
		summary->name = xstrdup(outcome->name);
		summary->policy_digest =
			text_hex(admitted->policy_digest.data, admitted->policy_digest.len);
	}
	settle_cause(outcome, &supervisor);
	return 0;
}
