/* Reads recorded runs in one pass, and loads the candidate policy with each run's own variables. */
#pragma once

#include "base/json.h"
#include "log/files.h"
#include "policy/load/load.h"
#include "reports/learn/run.h"

struct run_choice {
	struct strings names;  /* names or ids */
	struct strings labels; /* NAME=VALUE: every run that has them all */
	/* Filled in by runs_find(). */
	json_t *ids;
	struct log_position from;
};

/* A policy by name or, unless `text` is NULL, in memory. */
struct candidate_source {
	struct policy_request request;
	const char *text;
	bool exempting; /* each run's own files.exempt is appended to the text */
};

/* How completely the log covers the runs. */
struct coverage {
	uint64_t runs, operations, lost;
	bool incomplete;
	struct strings warnings; /* the first few */
};

struct run_visitor {
	void *context;
	/*
	 * May be NULL. It is called at a run's start and at each reload. `recorded` is the policy
	 * that was in force from then on, as policy_json() writes it.
	 */
	void (*begin)(void *context, const struct run *run, json_t *recorded);
	int (*operation)(void *context, const struct run *run, const struct operation *operation,
			 struct error *err);
};

int runs_find(const char *state_dir, struct run_choice *choice, struct error *err);
void run_choice_clear(struct run_choice *choice);

/* Shows progress if stderr is a terminal. Memory grows only with the runs that overlap in time. */
int runs_read(const struct run_choice *choice, const struct candidate_source *source,
	      const struct run_visitor *visitor, struct coverage *out, struct error *err);
void coverage_warn(struct coverage *coverage, const char *format, ...) PRINTF(2);
void coverage_clear(struct coverage *coverage);
