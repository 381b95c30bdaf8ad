/* What only root can do for a member's sandbox: its limits, namespaces and mounts, and its policy.
 */
#pragma once

#include "bpf/include/abi.h"
#include "control/control.h"
#include "members/member.h"
#include "run/first.h"
#include "run/workspace.h"

struct member_sandbox {
	char *id, *name, *cgroup; /* NULL until the agent has created it */
	int lock;
	int own_dirs[OWN_DIR_COUNT];
	struct policy *policy;    /* NULL until it is launched, which is tried only once */
	Bailiff__Response *trust; /* its authority and stand-ins, or NULL */
	struct workspace workspace;
	struct limits limits; /* those in force */
	struct first_process first;
	bool started;
	bool *confined; /* shared with its commands' processes until they are executed; or NULL */
};

#define MEMBER_SANDBOX_INIT                                                                        \
	((struct member_sandbox){ .lock = -1,                                                      \
				  .own_dirs = { -1, -1 },                                          \
				  .workspace = WORKSPACE_INIT,                                     \
				  .first = { .pidfd = -1 } })

/* Takes charge of the sandbox that the agent has just created. */
int member_sandbox_hold(struct member_sandbox *sandbox, const Bailiff__Response *created,
			const char *state_dir, struct error *err);
/* Has the agent give it an authority, and stand-ins for its secrets. */
int member_sandbox_trust(struct member_sandbox *sandbox, int agent,
			 const Bailiff__TrustRequest *given, struct error *err);
/* Makes any layer, and starts the first process, as the member. Returns the link to that. */
int member_sandbox_launch(struct member_sandbox *sandbox, const struct member *member,
			  const Bailiff__LaunchRequest *request, struct error *err);
/* Returns its private home. */
int member_sandbox_open_home(const struct member_sandbox *sandbox, struct error *err);
/* Has the agent confine it, by the policy that it was launched with. */
int member_sandbox_confine(struct member_sandbox *sandbox, const struct member *member, int agent,
			   const Bailiff__StartRequest *request, Bailiff__Response **out,
			   struct error *err);
/* Has the agent replace the policy of a sandbox that is known to be the member's. */
int member_sandbox_reload(const struct member *member, int agent, const Bailiff__Event *record,
			  const Bailiff__ReloadRequest *given, struct error *err);
/* Kills its processes. */
void member_sandbox_kill(struct member_sandbox *sandbox);

/* Rebuilds the policy of a member's `exec -p`, for the agent. */
int member_command_policy(const struct member *member, const Bailiff__MemberPolicy *given,
			  Bailiff__CommandPolicy **out, struct error *err);
