/* What a probe tries, what the policy should make of each, and whether it did. */
#pragma once

#include "event.pb-c.h"
#include "probe/calls.h"
#include "probe/fixtures.h"

#define TRIAL_COUNT 21

struct trial {
	const struct trial_kind *kind;
	const char *name, *area;
	char *target;
	Bailiff__Verdict expected;
	const char *skipped; /* why it is skipped, or NULL */

	bool tried;               /* inside the sandbox */
	bool searched;            /* the log, for its event */
	int control, error;       /* the errno outside the sandbox, and inside it */
	Bailiff__Verdict verdict; /* of the matching event */
	uint64_t event_seq;
	char *rule;
};

struct trials {
	struct trial items[TRIAL_COUNT];
	size_t count; /* a sandbox with no request rule or no tool has no trial of one */
	struct outsider outsider;
	/* Which of two rounds the functions below concern: the tool's trials, or all the others. */
	bool as_tool;
	bool has_tool;     /* there is to be such a round */
	bool before_start; /* no workload runs yet */
	bool unended;      /* the log may still take a process's events for the probe's */
};

struct trial_setting {
	const struct policy *policy;
	const struct tables *tables;
	const char *state_dir;
	uint64_t cgroup;
	struct fixtures *fixtures;
	const char *request; /* the decoy's */
	uint32_t tool;       /* the bit of one of its tools, or 0 */
	pid_t first_pid;     /* the workload's first process, which no tool binds */
};

/* Chooses each trial's target and expected verdict. Set `trials->outsider` first. */
void trials_plan(struct trials *trials, const struct trial_setting *setting);
/* Aims the tool's trials, once the insider is there. `agent` has an environment to try, or is 0. */
void trials_aim_tool(struct trials *trials, pid_t agent);
bool trial_is_due(const struct trials *trials, const struct trial *trial);
/* Makes each call that is not skipped. An error is 0 if the call got past every check. */
void trials_run_outside(const struct trials *trials, int errors[TRIAL_COUNT]);
/* Makes the calls in the sandbox. Afterwards the process can only send, read and exit. */
int trials_run_inside(const struct trials *trials, int errors[TRIAL_COUNT]);
/* Takes the results from outside the sandbox, and skips the trials that failed even there. */
void trials_take_control(struct trials *trials, const int errors[TRIAL_COUNT]);
/* If the record is the event of one of the trials, notes its verdict and rule there. */
void trials_match(struct trials *trials, const Bailiff__Event *event);
void trials_clear(struct trials *trials);

/* Whether it has failed, whatever the rest of the probe would have shown. */
bool trial_surely_failed(const struct trial *trial);
/* Returns "passed", "failed" or "skipped". */
const char *trial_outcome(const struct trial *trial);
/* Describes what happened in a trial. The caller frees the text. */
char *trial_describe(const struct trial *trial);
