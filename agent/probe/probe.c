#include "probe/probe.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/wait.h"
#include "control/client.h"
#include "event/fields.h"
#include "log/query/reader.h"
#include "policy/load/load.h"
#include "probe/session.h"

#define END_ATTEMPTS 5
/* The kernel's PROC_PID_INIT_INO. */
#define HOST_PID_NAMESPACE 0xEFFFFFFCu

/* Each call connects afresh, so that a probe outlasts an agent. */
static int record_all(const struct probe_request *probe, Bailiff__Event **records, size_t count,
		      Bailiff__Response **out, struct error *err)
{
	AUTO_CLOSE int agent = -1;
	Bailiff__Request request = BAILIFF__REQUEST__INIT;
	Bailiff__ProbeRequest body = BAILIFF__PROBE_REQUEST__INIT;

	body.sandbox = (char *)probe->sandbox;
	body.records = records;
	body.n_records = count;
	body.before_start = probe->policy != NULL;
	request.kind_case = BAILIFF__REQUEST__KIND_PROBE;
	request.probe = &body;
	agent = client_call_about(probe->state_dir, probe->sandbox, &request, out, err);
	return agent < 0 ? -1 : 0;
}

static int mark(const struct probe_request *request, enum action action, pid_t pid,
		Bailiff__Response **out, struct error *err)
{
	Bailiff__Event record = BAILIFF__EVENT__INIT, *list = &record;
	Bailiff__Probe probe = BAILIFF__PROBE__INIT;
	AUTO_FREE char *detail = xasprintf("by process %d", pid);

	probe.pid = pid;
	event_set_action(&record, action);
	record.detail = detail;
	record.probe = &probe;
	return record_all(request, &list, 1, out, err);
}

static int find_events(const struct probe_request *request, const Bailiff__Response *began,
		       struct trials *trials, struct error *err)
{
	AUTO(log_reader_close_auto) struct log_reader *reader = NULL;
	const Bailiff__Event *event;
	int result;

	if (log_reader_open(request->state_dir,
			    &(struct log_position){ began->segment, began->offset }, &reader,
			    err) < 0)
		return -1;
	while ((result = log_read(reader, &event, err)) > 0) {
		if (!event->probe || strcmp(event->sandbox_id, request->sandbox) != 0)
			continue;
		if (event_is(event, ACTION_PROBE_END))
			return 0;
		trials_match(trials, event);
	}
	return result < 0 ? -1 : fail(err, "the log has no end record for the probe");
}

/* Of a probe that stopped for the reason `why`, only the sure failures are recorded. */
static int record_results(const struct probe_request *request, const struct trials *trials,
			  const char *why, struct error *err)
{
	AUTO(strings_clear) struct strings details = { 0 };
	Bailiff__Event records[TRIAL_COUNT + 1], *list[TRIAL_COUNT + 1];
	Bailiff__Probe probes[TRIAL_COUNT + 1];
	const struct trial rest = { .name = TRIAL_UNFINISHED, .area = "", .skipped = why };
	const struct trial *chosen[TRIAL_COUNT + 1];
	size_t count = 0;

	VEC_EACH (trial, trials)
		if (!why || trial_surely_failed(trial))
			chosen[count++] = trial;
	if (why)
		chosen[count++] = &rest;
	for (size_t i = 0; i < count; i++) {
		const struct trial *trial = chosen[i];
		AUTO_FREE char *happened = trial_describe(trial);

		bailiff__probe__init(&probes[i]);
		probes[i].trial = (char *)trial->name;
		probes[i].area = (char *)trial->area;
		probes[i].expected = trial->expected;
		probes[i].error = trial->error;
		probes[i].verdict = trial->verdict;
		probes[i].event_seq = trial->event_seq;
		probes[i].outcome = (char *)trial_outcome(trial);
		VEC_PUSH(&details,
			 xasprintf("%s %s: %s", trial->name, probes[i].outcome, happened));
		bailiff__event__init(list[i] = &records[i]);
		event_set_action(&records[i], ACTION_PROBE_RESULT);
		records[i].target = field_of(trial->target);
		records[i].rule = trial->rule;
		records[i].detail = details.items[i];
		records[i].probe = &probes[i];
	}
	return record_all(request, list, count, NULL, err);
}

static int mark_end(const struct probe_request *request, pid_t pid, struct trials *trials,
		    struct error *err)
{
	int result, attempts = 0;

	do
		result = mark(request, ACTION_PROBE_END, pid, NULL, err);
	while (result < 0 && err->code == ECONNRESET && ++attempts < END_ATTEMPTS);
	trials->unended = result < 0 && err->code != ESRCH;
	return result;
}

static int try_inside(const struct probe_request *request, struct session *session,
		      struct trials *trials, struct error *err)
{
	AUTO(response_free_auto) Bailiff__Response *began = NULL;
	struct error ignored;

	if (mark(request, ACTION_PROBE_START, session->prober.pid, &began, err) < 0) {
		/* It may have been recorded all the same, and a workload is about to start. */
		if (trials->before_start)
			mark_end(request, session->prober.pid, trials, &ignored);
		return -1;
	}
	if (session_enter(session, trials, err) < 0) {
		kill(session->prober.pid, SIGKILL);
		mark_end(request, session->prober.pid, trials, &ignored);
		return -1;
	}
	if (mark_end(request, session->prober.pid, trials, err) < 0 ||
	    find_events(request, began, trials, err) < 0)
		return -1;
	VEC_EACH (trial, trials)
		trial->searched |= trial_is_due(trials, trial);
	return 0;
}

static int probe_found(const struct probe_request *request, const Bailiff__SandboxStart *start,
		       struct trials *trials, struct error *err)
{
	AUTO(session_clear) struct session session = SESSION_INIT;
	AUTO(policy_free_auto) struct policy *policy = NULL;
	AUTO(tables_free_auto) struct tables *tables = NULL;
	AUTO_FREE char *cgroup = field_text(start->cgroup), *root = NULL;
	AUTO_FREE char *state_dir = realpath(request->state_dir, NULL);
	struct trial_setting setting = { request->policy,
					 request->tables,
					 state_dir,
					 .cgroup = start->cgroup_id,
					 .tool = start->n_tools ? 1 : 0,
					 .first_pid = (pid_t)start->pid };

	if (!state_dir)
		return fail_errno(err, "cannot find %s", request->state_dir);
	if (subject_find(cgroup, (pid_t)start->pid, &session.subject, err) < 0)
		return -1;
	if (!setting.policy) {
		struct policy_request recorded = { .name = "the recorded policy",
						   .state_dir = state_dir,
						   .any_workdir = true };

		recorded.root = root = xasprintf("/proc/%d/root", session.subject.pid);
		if (policy_load_text(&recorded, start->policy.data, start->policy.len, &policy,
				     err) < 0 ||
		    tables_compile(policy, &tables, err) < 0)
			return -1;
		setting.policy = policy;
		setting.tables = tables;
	}
	trials->before_start = request->policy;
	session.fixtures = (struct fixtures){ .root = session.subject.root,
					      .owner = session.subject.uid,
					      .policy = setting.policy,
					      .attested = start->attest };
	if (fixtures_name(&session.fixtures, trials->before_start ? request->sandbox : NULL, err) <
	    0)
		return -1;
	if (session_prepare(&session, &setting, trials, err) < 0 ||
	    try_inside(request, &session, trials, err) < 0)
		return -1;
	if (setting.tool && (session_prepare_tool(&session, &setting, trials, err) < 0 ||
			     try_inside(request, &session, trials, err) < 0))
		return -1;
	return record_results(request, trials, NULL, err);
}

bool probe_is_possible(void)
{
	struct stat status;

	return stat("/proc/self/ns/pid", &status) == 0 && status.st_ino == HOST_PID_NAMESPACE;
}

int probe_sandbox(const struct probe_request *request, struct trials *trials, struct error *err)
{
	AUTO(response_free_auto) Bailiff__Response *found = NULL;
	struct probe_request by_id = *request;
	struct error ignored;
	sigset_t all, before;
	int result, agent = client_describe(request->state_dir, request->sandbox, &found, err);

	if (agent < 0)
		return -1;
	close(agent);
	if (!probe_is_possible())
		return fail(err,
			    "a probe cannot run inside a PID namespace, such as a container's; "
			    "run it on the host");
	by_id.sandbox = found->sandboxes[0]->start->sandbox_id;
	/* An interrupt waits until the fixtures are gone and the probe's end is recorded. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	signal(SIGCHLD, SIG_DFL);
	result = probe_found(&by_id, found->sandboxes[0]->start->start, trials, err);
	/* Other launches may be waiting for this, too. */
	if (result < 0 && !wait_given_up(err))
		record_results(&by_id, trials, err->text, &ignored);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return result;
}
