/*
 * Starts a workload in two steps. Its first process is born in the cgroup, sets itself up and
 * waits. The caller then has the cgroup confined, and only after that lets it execute the command.
 */
#pragma once

#include <signal.h>

#include "base/user.h"
#include "bpf/abi.h"
#include "policy/policy.h"

enum run_status {
	RUN_DENIALS = 123,
	RUN_TIMEOUT = 124,
	RUN_FAILURE = 125,
	RUN_DENIED = 126,
	RUN_MISSING = 127,
};

struct launch {
	const struct policy *policy;
	const struct user *user;
	char **command;
	const char *cgroup;
	uint64_t tmp_bytes;   /* 0 for no limit */
	sigset_t signal_mask; /* the workload's */

	pid_t pid;
	int channel;
};

/* Whether `env.keep` names this variable. `entry` is NAME or NAME=VALUE. */
bool launch_keeps(const struct policy *policy, const char *entry);
/* Adds NAME=VALUE to `list`, in place of an earlier value. */
void environment_put(struct strings *list, const char *entry);
/* All that the workload is given, as NAME=VALUE. */
void launch_environment(const struct policy *policy, struct strings *out);

int launch_prepare(struct launch *launch, struct error *err);
/* Returns 0 once the command runs. Otherwise its process exits with a status that says why. */
int launch_release(struct launch *launch, struct error *err);

/* What the kernel must know of the policy besides the table, and of the streams of `pid` if not 0.
 */
void launch_settings(const struct policy *policy, pid_t pid, struct sandbox *settings);
