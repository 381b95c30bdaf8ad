/* Which policy to load, and for what. */
#pragma once

#include <sys/types.h>

#include "base/json.h"
#include "policy/policy.h"

struct policy_request {
	const char *name;      /* a file, or a name in /etc/bailiff/policies or a shipped one */
	struct strings more;   /* those of further -p options, which combine as parents do */
	struct strings vars;   /* NAME=VALUE from --var */
	const char *state_dir; /* NULL is the default */
	/* For `replay`: a recorded run's NAME=VALUE, which the policy need not know. Or NULL. */
	const struct strings *recorded_vars;
	const struct strings *recorded_given; /* the names of those that came from --var, or NULL */
	bool reloading;                       /* the others win over the policy's defaults too */
	struct strings earlier_files; /* patterns for its earlier policies, which stay read-only */
	const char *root;             /* the workload's root, for symlinks; NULL is "/" */
	/* For `check`: an implicit WORKDIR may contain USER_HOME, since nothing will run there. */
	bool any_workdir;
	/* For a recorded run, of which the host's files tell nothing now: see recall.h. Or NULL. */
	const json_t *past;
	pid_t pid;     /* a process that has the workload's mounts, or 0 for this one */
	bool any_home; /* --var may set HOME and TMPDIR, since `run` is not about to make them */
};
