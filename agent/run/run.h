/*
 * This folder implements `bailiff run`. run.c, behind this header, asks the agent for a sandbox,
 * starts the workload in it, and reads back its records.
 *
 * launch.h starts the first process, with private.h for its directories and privilege.h for its
 * identity. limits.h and caller.h set the cgroup's limits, and supervise.h passes on signals. For
 * --result, inventory.h, changes.h and digests.h find the files that changed.
 */
#pragma once

#include "policy/compile/tables.h"
#include "reports/summary/summary.h"
#include "run/launch.h"
#include "run/limits.h"
#include "run/workspace.h"

struct run_request {
	const char *state_dir;
	const char *name; /* "" to have one made up */
	const struct policy *policy;
	const struct tables *tables;
	const struct user *user;
	const struct strings *labels; /* NAME=VALUE */
	struct workspace *workspace;  /* prepared; the caller ends it */
	char **command;
	bool record_changes; /* record writes even if audit.files is none */
	/* May be NULL. Called once the sandbox is confined; if it fails, the command never starts.
	 */
	int (*before_start)(const struct run_request *request, const char *sandbox_id,
			    struct error *err);
};

struct run_outcome {
	char *sandbox_id;
	int status; /* the workload's, or an enum run_status */
	bool timed_out;
	uint64_t began_ns; /* just before the command started, by the clock of file times */
	uint64_t wall_ms;
	struct limits limits; /* those in force; 0 is none */
	struct usage usage;
	struct summary summary;
};

/* Fails if no workload was started, or if its record could not be completed and read back. */
int run_workload(const struct run_request *request, struct run_outcome *outcome, struct error *err);
void run_outcome_clear(struct run_outcome *outcome);
