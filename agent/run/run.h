/* One `bailiff run`, from asking the agent for a sandbox to the last of its records. */
#pragma once

#include "policy/compile/tables.h"
#include "reports/summary/summary.h"
#include "run/launch.h"
#include "run/limits.h"

struct run_request {
	const char *state_dir;
	const char *name; /* "" to have one made up */
	const struct policy *policy;
	const struct tables *tables;
	const struct user *user;
	const struct strings *labels; /* NAME=VALUE */
	char **command;
	bool record_changes; /* whatever audit.files says */
	/* May be NULL. Called once the sandbox is confined; if it fails, the command never starts.
	 */
	int (*before_start)(const struct run_request *request, const char *sandbox_id,
			    struct error *err);
};

struct run_outcome {
	char *sandbox_id;
	int status; /* the workload's, or an enum run_status */
	bool timed_out;
	uint64_t began_ns; /* by the clock of files' times, just before the command started */
	uint64_t wall_ms;
	struct limits limits; /* those in force; 0 is none */
	struct usage usage;
	struct summary summary;
};

/* Fails if no workload was started, or if its record could not be completed and read back. */
int run_workload(const struct run_request *request, struct run_outcome *outcome, struct error *err);
void run_outcome_clear(struct run_outcome *outcome);
