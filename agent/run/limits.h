/* A sandbox's limits: the policy's or the defaults, and the caller's. */
#pragma once

#include "host/usage.h"
#include "policy/policy.h"

#define DEFAULT_PIDS 4096
#define DEFAULT_MEMORY_PERCENT 80
#define DEFAULT_TMP_PERCENT 25

/*
 * Limits the cgroup, and no less tightly than this process's own cgroups do. `in_force` gets the
 * outcome, with 0 for no limit. Where the host lacks a controller, a limit that was asked for
 * fails, with the fix, and a default is left out.
 */
int limits_apply(const char *cgroup, const struct limits *asked, struct limits *in_force,
		 struct error *err);
/*
 * For a sandbox of `start`, whose processes all lie in cgroups beneath its own: has each of those
 * count its own memory, and makes room for the process that only waits.
 */
int limits_share(const char *cgroup, const struct limits *in_force, struct error *err);
/* Repeats the limits of the cgroup `parent` in its child, where runtimes look to size themselves.
 */
void limits_repeat(int parent, const char *child);
/* The files that limits_lift() has changed, and what each held. */
struct lifted_limits {
	struct strings files, values;
};

/* Lifts the cgroup's limits on memory, processes and CPU. One that it cannot lift stays. */
void limits_lift(const char *cgroup, struct lifted_limits *lifted);
/* Puts them back, and clears `lifted`. */
int limits_restore(struct lifted_limits *lifted, struct error *err);
/* Keeps the kernel from choosing this process when memory runs out. */
void limits_spare(pid_t pid);
/* Warns of each default limit that this host cannot apply, for lack of a cgroup controller. */
void limits_warn_of_missing(void);
