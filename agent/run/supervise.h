/* Waits for a workload's first process, passing signals on to it. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct supervisor {
	int signals;
	int cgroup_events;    /* the sandbox's cgroup.events, or -1 */
	bool foreground;      /* we had the terminal at the start */
	uint64_t deadline_ms; /* on the monotonic clock; 0 for none */

	int ending_signal; /* the last signal that asked us to end; `ending_ms` is when */
	uint64_t ending_ms;
	bool exited;
	uint64_t exited_ms;
	int status;            /* 128+N for signal N */
	uint64_t max_resident; /* bytes, of the largest process that was waited for */
};

enum wake {
	WAKE_EXITED,
	WAKE_TIMEOUT,
	WAKE_READABLE,
};

/* Blocks the signals that will be passed on. `mask` gets those that were blocked before. */
int supervisor_begin(struct supervisor *supervisor, sigset_t *mask, struct error *err);
/* Sets the deadline. Call it after the fork, and before the workload runs. */
void supervisor_keep_time(struct supervisor *supervisor, uint64_t deadline_ms);
/* Passes on the signals that have come. Returns whether the workload has exited. */
bool supervisor_step(struct supervisor *supervisor, pid_t workload);
/* Also wakes when `watched`, which may be -1, is readable. */
enum wake supervisor_wait(struct supervisor *supervisor, pid_t workload, int watched);
/* Takes the terminal back from whatever part of the workload had it. */
void supervisor_end(struct supervisor *supervisor);
