/*
 * This folder implements `bailiff run`, `start` and `exec`. run.c, behind this header, asks the
 * agent for a sandbox, starts the workload in it, and reads back its records. exec.h does the same
 * for one more command in a live sandbox.
 *
 * In the sandbox's namespaces, first.h is the first process, with private.h for its directories and
 * privilege.h for its identity. monitor.h is each command's parent, and command.h its own process.
 *
 * On the caller's side, launch.h gives a monitor its orders over link.h, and supervise.h passes on
 * signals and stops. streams.h relays the standard streams, with relay.h and terminal.h. limits.h
 * and caller.h set the cgroup's limits. For --result, inventory.h, changes.h and digests.h find the
 * files that changed. attest.h records the files for --attest.
 */
#pragma once

#include "control.pb-c.h"
#include "policy/compile/tables.h"
#include "policy/environment.h"
#include "run/supervise.h"
#include "run/workspace.h"

struct run_request {
	const char *state_dir;
	const char *name; /* "" to have one made up */
	const struct policy *policy;
	const struct tables *tables; /* may be NULL without a result file or `attest` */
	const struct user *user;
	const struct strings *labels;    /* NAME=VALUE */
	struct workspace *workspace;     /* prepared; the caller ends it */
	char **command;                  /* NULL for `start` */
	bool record_changes;             /* record writes even if audit.files is none */
	bool attest;                     /* record its files' digests before its end */
	bool show_denials, fail_on_deny; /* under `start`, these are for each `exec` */
	bool held; /* under `start`: the sandbox ends with our standard input */
	Bailiff__Probing probing;
	/* Called once the sandbox is confined, if a probe is due. If it fails, no command starts.
	 */
	int (*probe)(const struct run_request *request, const char *sandbox_id, struct error *err);
	/* May be NULL. Likewise, after that. */
	int (*when_ready)(const char *name, struct error *err);
};

struct run_outcome {
	char *name, *sandbox_id;
	uint64_t command_id; /* for `exec` */
	int status;          /* the workload's, or an enum run_status */
	char *not_run;       /* for `exec`: why the program could not be executed, or NULL */
	bool timed_out;
	uint64_t began_ns; /* just before the command started, by the clock of file times */
	uint64_t wall_ms;
	struct limits limits; /* those in force; 0 is none */
	struct usage usage;
	struct summary summary;
};

/* Fails if no workload was started, or if its record could not be completed and read back. */
int run_workload(const struct run_request *request, struct run_outcome *outcome, struct error *err);
/* Fills in the status, the times and the usage of a command that has ended. */
void run_outcome_take(struct run_outcome *outcome, const struct supervisor *supervisor);
/* If the summary says that a tripwire ended the sandbox, sets the status and returns true. */
bool run_outcome_take_trip(struct run_outcome *outcome);
/* "exited", "timeout" or "memory". */
const char *run_outcome_cause(const struct run_outcome *outcome);
void run_outcome_clear(struct run_outcome *outcome);
