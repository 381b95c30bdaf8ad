/*
 * Starts a workload in two steps. Its first process is born in the cgroup, sets itself up and
 * waits. The caller then has the cgroup confined, and only after that lets it execute the command.
 */
#pragma once

#include <signal.h>

#include "base/user.h"
#include "bpf/include/abi.h"
#include "policy/environment.h"
#include "workspace/layer.h"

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
	const struct layer *layer;
	char **command;
	const char *cgroup;
	uint64_t tmp_bytes;   /* 0 for no limit */
	sigset_t signal_mask; /* the workload's */

	pid_t pid;
	int channel;
};

int launch_prepare(struct launch *launch, struct error *err);
/* Returns 0 once the command runs. Otherwise its process exits with a status that says why. */
int launch_release(struct launch *launch, struct error *err);
