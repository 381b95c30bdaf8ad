/* The process of one command, from its birth in the sandbox's cgroup until it is executed. */
#pragma once

#include "base/user.h"
#include "event/fields.h"
#include "policy/policy.h"
#include "run/link.h"

enum run_status {
	RUN_DENIALS = 123,
	RUN_TIMEOUT = STATUS_TIMEOUT,
	RUN_FAILURE = 125,
	RUN_DENIED = 126,
	RUN_MISSING = 127,
};

/*
 * Sets this process up from the descriptors of the order `start`, reports that it is ready, waits
 * for the go-ahead, and executes the command. If that fails, it exits with a status that says why.
 * `confined` is NULL, or must be true by the go-ahead.
 */
_Noreturn void command_become(const struct policy *policy, const struct user *user,
			      const volatile bool *confined, const int *fds);
