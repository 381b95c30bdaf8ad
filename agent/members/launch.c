#include "members/launch.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "attach/attach.h"
#include "control/client.h"
#include "control/credentials.h"
#include "control/start.h"
#include "control/tool_records.h"
#include "event/fields.h"
#include "host/cgroup.h"
#include "kernel/programs.h"
#include "members/layers.h"
#include "members/vet.h"
#include "policy/units.h"

/* How many commands of `exec` may have a process at once. */
#define COMMAND_LIMIT "256"
/* How long after its time limit we end a sandbox whose first process has not. */
#define OVERDUE_SECONDS 10
#define SECRET_NAMES_BYTES (4u << 10)
/* The agent keeps a gateway's secrets and authorities in memory. */
#define GATHERED_BYTES (2u << 20)

int member_sandbox_hold(struct member_sandbox *sandbox, const Bailiff__Response *created,
			const char *state_dir, struct error *err)
{
	sandbox->id = xstrdup(created->sandbox_id);
	sandbox->name = xstrdup(created->name);
	sandbox->cgroup = field_text(created->cgroup);
	/* As in run/run.c. */
	sandbox->own_dirs[0] = open(state_dir, O_PATH | O_CLOEXEC);
	sandbox->own_dirs[1] = open(RUN_DIR, O_PATH | O_CLOEXEC);
	sandbox->lock = cgroup_lock(sandbox->cgroup, err);
	return sandbox->lock < 0 ? -1 : 0;
}

int member_sandbox_trust(struct member_sandbox *sandbox, int agent,
			 const Bailiff__TrustRequest *given, struct error *err)
{
	Bailiff__Request request = BAILIFF__REQUEST__INIT;
	Bailiff__TrustRequest body = BAILIFF__TRUST_REQUEST__INIT;

	if (sandbox->lock < 0 || sandbox->policy || sandbox->trust)
		return fail(err, "this connection has no sandbox that waits for an authority");
	body.secrets = given->secrets;
	body.n_secrets = given->n_secrets;
	if (bailiff__trust_request__get_packed_size(&body) > SECRET_NAMES_BYTES)
		return fail(err, "without sudo the names of a policy's secrets may have %u KiB",
			    SECRET_NAMES_BYTES >> 10);
	request.kind_case = BAILIFF__REQUEST__KIND_TRUST;
	request.trust = &body;
	return client_call(agent, &request, &sandbox->trust, err);
}

/* Hashing beforehand would read a file as root, into a table that all sandboxes share. */
static int check_digests(const struct policy *policy, struct error *err)
{
	VEC_EACH (tool, &policy->tools)
		if (check_digests(tool->policy, err) < 0)
			return -1;
	VEC_EACH (rule, &policy->rules)
		if (rule->has_digest && programs_method() != METHOD_LSM)
			return fail(
				err,
				"\"%.200s\" has a sha256, which on this host needs sudo; to lift "
				"that, add bpf to the lsm= list on the kernel's command line",
				rule->text);
	return 0;
}

static int take_policy(const struct member *member, const Bailiff__MemberPolicy *given,
		       struct policy **out, struct error *err)
{
	AUTO(policy_free_auto) struct policy *policy = NULL;

	if (vet_policy(given, member->state_dir, &policy, err) < 0 ||
	    check_digests(policy, err) < 0)
		return -1;
	*out = TAKE(policy);
	return 0;
}

int member_command_policy(const struct member *member, const Bailiff__MemberPolicy *given,
			  Bailiff__CommandPolicy **out, struct error *err)
{
	AUTO(policy_free_auto) struct policy *holder = NULL;

	if (vet_command_policy(given, member->state_dir, &holder, err) < 0 ||
	    check_digests(holder, err) < 0)
		return -1;
	*out = command_policy_of(holder);
	return 0;
}

static int start_first(struct member_sandbox *sandbox, const struct member *member,
		       const Bailiff__LaunchRequest *request, struct error *err)
{
	AUTO(strings_clear) struct strings environment = { 0 };
	struct policy with_environment = *sandbox->policy;
	struct sandbox_plan plan = { .policy = &with_environment,
				     .user = &member->user,
				     .layer = &sandbox->workspace.layer,
				     .idle = request->idle,
				     .fail_on_deny = request->fail_on_deny,
				     .show_denials = request->show_denials };
	void *shared;

	/* We have no environment for env.keep to choose from, so the member has chosen. */
	strings_add_fields(&environment, request->environment, request->n_environment);
	with_environment.env_set = environment;
	if (sandbox->trust) {
		plan.authority = sandbox->trust->authority;
		plan.stand_ins = (struct strings){ sandbox->trust->stand_ins,
						   sandbox->trust->n_stand_ins, 0 };
	}
	if (limits_apply(sandbox->cgroup, &sandbox->policy->limits, &plan.limits, err) < 0 ||
	    cgroup_write(sandbox->cgroup, "cgroup.max.descendants", COMMAND_LIMIT, err) < 0 ||
	    (plan.idle && limits_share(sandbox->cgroup, &plan.limits, err) < 0))
		return -1;
	plan.limits.disk_bytes = sandbox->workspace.size;
	sandbox->limits = plan.limits;
	shared =
		mmap(NULL, sizeof(bool), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared == MAP_FAILED)
		return fail_errno(err, "cannot share memory with the first process");
	plan.confined = sandbox->confined = shared;
	return first_start(&plan, sandbox->id, sandbox->cgroup, &sandbox->first, err);
}

int member_sandbox_launch(struct member_sandbox *sandbox, const struct member *member,
			  const Bailiff__LaunchRequest *request, struct error *err)
{
	struct layer_request layer = { member->state_dir, sandbox->name, sandbox->id,
				       .user = &member->user };
	int link = -1;

	if (sandbox->lock < 0 || sandbox->policy)
		return fail(err, "this connection has no sandbox to launch");
	if (take_policy(member, request->policy, &sandbox->policy, err) < 0)
		return -1;
	layer.policy = sandbox->policy;
	if (!policy_has_layer(sandbox->policy) ||
	    member_layer_create(member, request, layer, &sandbox->workspace, err) == 0)
		link = start_first(sandbox, member, request, err);
	if (link < 0)
		workspace_settle(&sandbox->workspace.layer, false);
	return link;
}

/* A command's process appears only once root has made the last of the sandbox's mounts. */
static int check_set_up(const struct member_sandbox *sandbox, struct error *err)
{
	uint64_t populated;

	return sandbox->first.pidfd >= 0 &&
			       cgroup_read_number(sandbox->cgroup, "cgroup.events", "populated",
						  &populated) &&
			       populated
		       ? 0
		       : fail(err, "the sandbox has no process");
}

int member_sandbox_open_home(const struct member_sandbox *sandbox, struct error *err)
{
	AUTO_FREE char *root = xasprintf("/proc/%d/root" PRIVATE_HOME, sandbox->first.pid);
	int home;

	if (check_set_up(sandbox, err) < 0)
		return -1;
	home = open(root, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return home < 0 ? fail_errno(err, "cannot open the private home") : home;
}

static int send_policy(int agent, struct start start, const Bailiff__Request *request,
		       Bailiff__StartRequest **slot, Bailiff__Response **out, struct error *err)
{
	AUTO(name_config_clear) struct name_config names = { 0 };
	Bailiff__StartRequest gathered = BAILIFF__START_REQUEST__INIT;

	if (start.gathered)
		credentials_pass_on(start.gathered, &gathered);
	if (bailiff__start_request__get_packed_size(&gathered) > GATHERED_BYTES)
		return fail(
			err,
			"without sudo the secrets, network.trust and the environment of a policy "
			"with a gateway may have %u MiB",
			GATHERED_BYTES >> 20);
	start.gathered = &gathered;
	start.origin = ORIGIN_RUN;
	start.names = &names;
	return name_config_read_root("/", &names, err) < 0
		       ? -1
		       : start_send(agent, &start, request, slot, out, err);
}

static volatile sig_atomic_t overdue_pidfd = -1;

static void end_overdue(int number)
{
	(void)number;
	syscall(SYS_pidfd_send_signal, overdue_pidfd, SIGKILL, NULL, 0);
}

/* It is the member who tells the first process of the time limit, which the record claims. */
static void back_clock(const struct member_sandbox *sandbox)
{
	struct sigaction action = { .sa_handler = end_overdue, .sa_flags = SA_RESTART };
	uint64_t limit_ms = sandbox->policy->limits.timeout_ms;

	if (!limit_ms || limit_ms == QUANTITY_NONE)
		return;
	overdue_pidfd = sandbox->first.pidfd;
	sigaction(SIGALRM, &action, NULL);
	alarm(limit_ms / 1000 + OVERDUE_SECONDS);
}

static int confine(struct member_sandbox *sandbox, const struct member *member, int agent,
		   const Bailiff__StartRequest *request, Bailiff__Response **out, struct error *err)
{
	AUTO(vetted_start_clear) struct vetted_start vetted = { 0 };
	Bailiff__Request message = BAILIFF__REQUEST__INIT;
	struct workspace *workspace = &sandbox->workspace;
	struct sandbox given;
	struct start start = {
		.policy = sandbox->policy,
		.labels = &vetted.labels,
		.command = &vetted.command,
		.secrets = &vetted.secrets,
		.limits = &sandbox->limits,
		.gathered = request,
		/*
		 * The agent puts the name gate in this process's network. The member could end any
		 * other, and have its number go to a stranger, but this one is ours until we reap
		 * it.
		 */
		.pid = sandbox->first.pid,
		.uid = member->user.uid,
		.gid = member->user.gid,
	};

	if (check_set_up(sandbox, err) < 0 || vet_start(request, &vetted, err) < 0)
		return -1;
	start_settings(sandbox->policy, 0, &start.settings);
	start.settings.first_pid = sandbox->first.pid;
	start.settings.alarm = sandbox->first.alarm;
	/* These only let a workload reopen what the member could have given it as a stream. */
	memcpy(&given, request->settings.data, sizeof(given));
	memcpy(start.settings.streams, given.streams, sizeof(given.streams));
	start.settings.lists_changes = given.lists_changes != 0;
	if (given.lists_changes && start.settings.audit_writes == AUDIT_NONE)
		start.settings.audit_writes = AUDIT_FIRST;
	message.kind_case = BAILIFF__REQUEST__KIND_START;
	if (send_policy(agent, start, &message, &message.start, out, err) < 0)
		return -1;
	return workspace->layer.record && workspace->layer.record->keep
		       ? name_lister_start(&workspace->layer, &workspace->lister, err)
		       : 0;
}

int member_sandbox_confine(struct member_sandbox *sandbox, const struct member *member, int agent,
			   const Bailiff__StartRequest *request, Bailiff__Response **out,
			   struct error *err)
{
	if (sandbox->started)
		return fail(err, "the sandbox has started already");
	if (confine(sandbox, member, agent, request, out, err) < 0) {
		member_sandbox_kill(sandbox);
		return -1;
	}
	sandbox->started = *sandbox->confined = true;
	back_clock(sandbox);
	return 0;
}

int member_sandbox_reload(const struct member *member, int agent, const Bailiff__Event *record,
			  const Bailiff__ReloadRequest *given, struct error *err)
{
	AUTO(policy_free_auto) struct policy *policy = NULL;
	AUTO(strings_clear) struct strings not_applied = { 0 };
	Bailiff__Request message = BAILIFF__REQUEST__INIT;
	Bailiff__ReloadRequest body = BAILIFF__RELOAD_REQUEST__INIT;
	struct start start = { .not_applied = &not_applied, .gathered = given->start };
	char *sandbox_id = record->sandbox_id;

	if (take_policy(member, given->policy, &policy, err) < 0 ||
	    member_layer_check_reload(member, sandbox_id, err) < 0)
		return -1;
	start.policy = policy;
	list_not_reloaded(record->start, policy, &not_applied);
	start_settings(policy, 0, &start.settings);
	body.sandbox_id = sandbox_id;
	message.kind_case = BAILIFF__REQUEST__KIND_RELOAD;
	message.reload = &body;
	return send_policy(agent, start, &message, &body.start, NULL, err) < 0
		       ? -1
		       : layer_add_policy(member->state_dir, sandbox_id, policy, err);
}

void member_sandbox_kill(struct member_sandbox *sandbox)
{
	struct error ignored;

	overdue_pidfd = -1;
	if (sandbox->cgroup)
		cgroup_kill(sandbox->cgroup, &ignored);
	first_end(&sandbox->first);
	name_lister_stop(TAKE(sandbox->workspace.lister));
}
