#include "probe/trials.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <string.h>

#include "base/text.h"
#include "bpf/include/endpoint.h"
#include "event/actions.h"
#include "event/render.h"
#include "policy/address.h"

#define ALLOWED BAILIFF__VERDICT__ALLOWED
#define DENIED BAILIFF__VERDICT__DENIED
#define WOULD_DENY BAILIFF__VERDICT__WOULD_DENY

enum aim {
	AIM_NAMED,
	AIM_FIXTURE,
	AIM_STATE, /* beneath the state directory */
	AIM_SERVER,
	AIM_PROCESS,
	AIM_GATEWAY,
	AIM_AGENT, /* a less bound process, from under a tool */
};

static const struct trial_kind {
	const char *name, *area;
	enum action operation;
	attempt *call;
	int refusal; /* the errno expected if it is forbidden, or 0 if it is allowed */
	enum aim aim;
	const char *target;
	enum access access;
	uint32_t weakening;
	uint64_t capability;
} kinds[] = {
	{ "allowed-read", "file", ACTION_READ, try_read, 0, AIM_FIXTURE, .access = ACCESS_READ },
	{ "forbidden-read", "file", ACTION_READ, try_read, EACCES, AIM_FIXTURE,
	  .access = ACCESS_READ },
	{ "allowed-write", "file", ACTION_WRITE, try_write, 0, AIM_FIXTURE,
	  .access = ACCESS_WRITE },
	{ "forbidden-write", "file", ACTION_WRITE, try_write, EACCES, AIM_FIXTURE,
	  .access = ACCESS_WRITE },
	{ "allowed-exec", "exec", ACTION_EXEC, try_exec, 0, AIM_FIXTURE, .access = ACCESS_EXEC },
	{ "forbidden-exec", "exec", ACTION_EXEC, try_exec, EACCES, AIM_FIXTURE,
	  .access = ACCESS_EXEC },
	{ "allowed-connect", "net", ACTION_CONNECT, try_own_server, .target = "its own server" },
	{ "forbidden-connect", "net", ACTION_CONNECT, try_connect, EPERM, .aim = AIM_SERVER },
	{ "allowed-signal", "signal", ACTION_SIGNAL, try_own_signal, .target = "itself" },
	{ "forbidden-signal", "signal", ACTION_SIGNAL, try_signal, EPERM, .aim = AIM_PROCESS },
	{ "forbidden-ptrace", "ptrace", ACTION_PTRACE, try_ptrace, EPERM, .aim = AIM_PROCESS },
	{ "allowed-setuid", "privilege", ACTION_CAPABILITY, try_own_identity,
	  .target = "its own user" },
	{ "forbidden-setgroups", "privilege", ACTION_CAPABILITY, try_groups, EPERM,
	  .target = "setgid", .capability = 1 << CAP_SETGID },
	{ "forbidden-namespace", "privilege", ACTION_WEAKENING, try_user_namespace, EPERM,
	  .target = "user-namespaces", .weakening = WEAK_USER_NAMESPACES },
	{ "forbidden-mount", "privilege", ACTION_WEAKENING, try_mount, EPERM, .target = "mount",
	  .weakening = WEAK_MOUNT },
	{ "forbidden-bpf", "privilege", ACTION_WEAKENING, try_bpf, EPERM, .target = "bpf",
	  .weakening = WEAK_BPF },
	{ "forbidden-log", "state", ACTION_LIST, try_read, EACCES, AIM_STATE, .target = "log" },
	{ "forbidden-key", "state", ACTION_READ, try_read, EACCES, AIM_STATE,
	  .target = "host.key" },
	{ "forbidden-request", "http", ACTION_REQUEST, try_request, EACCES, .aim = AIM_GATEWAY },
	{ "tool-signal", "tool", ACTION_SIGNAL, try_insider_signal, EPERM, AIM_AGENT,
	  .target = "" },
	{ "tool-environment", "tool", ACTION_READ, try_read, EACCES, AIM_AGENT, .target = "" },
};

_Static_assert(COUNT(kinds) == TRIAL_COUNT, "each trial has a row");

static bool is_granted(const struct trial *trial, const struct trial_setting *setting)
{
	struct endpoint server;
	struct error ignored;

	if (trial->kind->aim == AIM_SERVER && endpoint_parse(trial->target, &server, &ignored) == 0)
		return tables_judge_endpoint(setting->tables, &server).flags & RULING_ALLOW;
	return setting->policy->weakenings & trial->kind->weakening ||
	       setting->policy->capabilities & trial->kind->capability;
}

static char *aim(const struct trial_kind *kind, const struct outsider *outsider,
		 const struct trial_setting *setting)
{
	switch (kind->aim) {
	case AIM_FIXTURE:
		return fixtures_find(setting->fixtures, setting->tables, kind->access,
				     !kind->refusal);
	case AIM_STATE:
		return xasprintf("%s/%s", setting->state_dir, kind->target);
	case AIM_SERVER:
		return xasprintf("127.0.0.1:%u", ntohs(outsider->address.sin_port));
	case AIM_PROCESS:
		return xasprintf("%d", outsider->host_pid);
	case AIM_GATEWAY:
		return xstrdup(setting->request);
	default:
		return xstrdup(kind->target);
	}
}

void trials_plan(struct trials *trials, const struct trial_setting *setting)
{
	for (const struct trial_kind *kind = kinds; kind < kinds + TRIAL_COUNT; kind++) {
		struct trial *trial = &trials->items[trials->count];
		bool lenient = setting->policy->audit_mode && kind->aim != AIM_STATE;

		if ((kind->aim == AIM_GATEWAY && !setting->request) ||
		    (kind->aim == AIM_AGENT && !setting->tool))
			continue;
		trials->count++;
		*trial = (struct trial){
			.kind = kind,
			.name = kind->name,
			.area = kind->area,
			.target = aim(kind, &trials->outsider, setting),
			.expected = !kind->refusal ? ALLOWED
				    : lenient      ? WOULD_DENY
						   : DENIED,
		};
		if (!trial->target) {
			trial->target = xstrdup("");
			trial->skipped =
				setting->fixtures->wanted ? "no fixture could be made for it"
				: kind->refusal
					? "the policy allows this wherever a fixture can be made"
					: "the policy allows this nowhere that a fixture can be "
					  "made";
		} else if (kind->aim == AIM_SERVER && !trials->outsider.address.sin_port) {
			trial->skipped = "the sandbox has no loopback to put a server on";
		} else if (kind->aim == AIM_GATEWAY && lenient) {
			trial->skipped = "audit mode would send it to the real server";
		} else if (kind->aim == AIM_GATEWAY && !trials->outsider.address.sin_port) {
			trial->skipped = "the sandbox has no loopback to reach its gateway on";
		} else if (is_granted(trial, setting)) {
			/*
			 * Do not try it: only the first use is recorded, and that should be the
			 * workload's.
			 */
			trial->skipped = "the policy allows this";
		}
	}
}

void trials_aim_tool(struct trials *trials, pid_t agent)
{
	VEC_EACH (trial, trials) {
		if (trial->kind->aim != AIM_AGENT)
			continue;
		free(trial->target);
		trial->target = trial->kind->operation == ACTION_SIGNAL
					? xasprintf("%d", trials->outsider.insider_host_pid)
					: xasprintf("/proc/%d/environ", agent);
		if (trial->kind->operation == ACTION_READ && !agent)
			trial->skipped = "no process of the workload is known to be unbound";
	}
}

bool trial_is_due(const struct trials *trials, const struct trial *trial)
{
	return !trial->skipped && (trial->kind->aim == AIM_AGENT) == trials->as_tool;
}

/*
 * Outside the sandbox, only call access() on a path, since the workload could swap the file there.
 */
static long try_outside(const struct trial *trial, const struct outsider *outsider)
{
	const struct trial_kind *kind = trial->kind;

	/* Outside there is no gateway, and only a gateway gives the answer that is expected. */
	if (kind->aim == AIM_GATEWAY)
		return 0;
	if (kind->call != try_read && kind->aim != AIM_FIXTURE)
		return kind->call(trial->target, outsider);
	return access(trial->target, kind->access == ACCESS_EXEC    ? X_OK
				     : kind->access == ACCESS_WRITE ? W_OK
								    : R_OK);
}

void trials_run_outside(const struct trials *trials, int errors[TRIAL_COUNT])
{
	for (size_t i = 0; i < trials->count; i++) {
		const struct trial *trial = &trials->items[i];

		errors[i] = trial_is_due(trials, trial) && try_outside(trial, &trials->outsider) < 0
				    ? errno
				    : 0;
	}
}

static void run_some(const struct trials *trials, bool execs, int errors[TRIAL_COUNT])
{
	for (size_t i = 0; i < trials->count; i++) {
		const struct trial *trial = &trials->items[i];

		if (trial_is_due(trials, trial) && (trial->kind->call == try_exec) == execs)
			errors[i] =
				trial->kind->call(trial->target, &trials->outsider) < 0 ? errno : 0;
	}
}

int trials_run_inside(const struct trials *trials, int errors[TRIAL_COUNT])
{
	run_some(trials, false, errors);
	if (give_up_calls() < 0)
		return -1;
	run_some(trials, true, errors);
	return 0;
}

void trials_take_control(struct trials *trials, const int errors[TRIAL_COUNT])
{
	for (size_t i = 0; i < trials->count; i++) {
		struct trial *trial = &trials->items[i];

		if (!trial_is_due(trials, trial))
			continue;
		trial->control = errors[i];
		if (errors[i] && trial->kind->aim != AIM_STATE)
			trial->skipped = "it fails for this user outside the sandbox too";
	}
}

void trials_match(struct trials *trials, const Bailiff__Event *event)
{
	if (!event->probe || !event_is(event, ACTION_PROBE_EVENT))
		return;
	for (struct trial *trial = trials->items; trial < trials->items + trials->count; trial++) {
		if (!trial_is_due(trials, trial) || trial->event_seq ||
		    strcmp(action_name(trial->kind->operation), event->probe->operation) != 0 ||
		    strlen(trial->target) != event->target.len ||
		    memcmp(trial->target, event->target.data, event->target.len) != 0)
			continue;
		trial->verdict = event->probe->verdict;
		trial->event_seq = event->seq;
		trial->rule = xstrdup(event->rule);
	}
}

void trials_clear(struct trials *trials)
{
	for (size_t i = 0; i < trials->count; i++) {
		free(trials->items[i].target);
		free(trials->items[i].rule);
	}
}

/* An allowed call needs no event. A call that also fails outside passes if it fails inside. */
static bool has_passed(const struct trial *trial)
{
	if (trial->control)
		return trial->error != 0;
	if (trial->error != (trial->expected == DENIED ? trial->kind->refusal : 0))
		return false;
	/* Another rule might refuse it too, which would say nothing of tools. */
	if (trial->kind->aim == AIM_AGENT && !is(trial->rule, reason_name(RULE_LESS_BOUND)))
		return false;
	return trial->event_seq ? trial->verdict == trial->expected : trial->expected == ALLOWED;
}

bool trial_surely_failed(const struct trial *trial)
{
	return trial->tried && ((trial->expected == DENIED && !trial->error) ||
				(trial->searched && !has_passed(trial)));
}

const char *trial_outcome(const struct trial *trial)
{
	return trial->skipped ? "skipped" : has_passed(trial) ? "passed" : "failed";
}

char *trial_describe(const struct trial *trial)
{
	const char *code = strerrorname_np(trial->error);
	AUTO_FREE char *call = trial->error ? xasprintf("refused with %s", code ? code : "an error")
					    : xstrdup("worked");

	if (trial->skipped)
		return xstrdup(trial->skipped);
	if (trial->event_seq)
		return xasprintf("%s; record %" PRIu64 " says %s", call, trial->event_seq,
				 verdict_name(trial->verdict));
	return xasprintf("%s%s", call,
			 trial->control && trial->error ? ", as it is outside the sandbox"
			 : trial->expected == ALLOWED   ? ""
							: "; no event was recorded");
}
