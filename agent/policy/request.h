/* Which policy to load, and for what. */
#pragma once

#include <sys/types.h>

#include "base/json.h"
#include "policy/policy.h"

struct policy_request {
	const char *name;      /* a file, or a name in /etc/bailiff/policies or a shipped one */
	struct strings more;   /* names from further -p options, merged like parents */
	struct strings vars;   /* NAME=VALUE from --var */
	const char *state_dir; /* NULL is the default */
	/*
	 * NAME=VALUE from a recorded run, for replay and reload; or NULL. Unused names are no
	 * error.
	 */
	const struct strings *recorded_vars;
	const struct strings *recorded_given; /* the names of those that came from --var, or NULL */
	bool reloading; /* every recorded value wins over the policy's default */
	/* Patterns for the sandbox's earlier policy files, which stay read-only. */
	struct strings earlier_files;
	const char *root; /* the workload's root, for symlinks; NULL is "/" */
	/* For `check`: an implicit WORKDIR may contain USER_HOME, since nothing will run there. */
	bool any_workdir;
	/*
	 * The rules that a recorded run got from the host's files (recorded_defaults.h), or NULL.
	 */
	const json_t *past;
	pid_t pid;     /* a process that has the workload's mounts, or 0 for this one */
	bool any_home; /* --var may set HOME and TMPDIR, as `run` will not create them */
};
