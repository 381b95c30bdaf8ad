/*
 * This folder implements `probe`, which tests a live sandbox's boundary and records the results.
 *
 * trials.h lists what is tried and what should happen, calls.h makes the system calls, and
 * fixtures.h makes files to try them on. session.h runs the probe's processes, which imitate a
 * process of the sandbox (subject.h). probe.c ties these together and talks to the agent.
 */
#pragma once

#include "probe/trials.h"

struct probe_request {
	const char *state_dir;
	const char *sandbox; /* by name or id */
	/*
	 * Given only before the sandbox's command starts. If both are NULL, the policy is loaded
	 * from its start record.
	 */
	const struct policy *policy;
	const struct tables *tables;
};

/*
 * The log and the tripwires know a probe's process by the host's number for it, which we cannot
 * learn from inside a PID namespace.
 */
bool probe_is_possible(void);
/* The code is ESRCH if there is no such sandbox. Call trials_clear() even if this fails. */
int probe_sandbox(const struct probe_request *request, struct trials *trials, struct error *err);
