/* Gathers what runs needed beyond the candidate, which is what the new policy will extend. */
#pragma once

#include "learn/tree.h"

/* Of each kind that cannot be folded, such as addresses. No policy could hold more. */
#define NEED_LIMIT POLICY_RULE_LIMIT

/* All zeroes is an empty one. */
struct needs {
	struct tree tree;
	struct draft draft;
	json_t *defaults;  /* variable -> its value in the first run, if no parent defines it */
	json_t *unset;     /* the names under env.set whose values the log lacks */
	json_t *lookups;   /* host name -> why it is held back, or null if it does not exist */
	json_t *reached;   /* the host names that connections went by */
	bool extending;    /* the parent is the user's choice, with its own denials and limits */
	bool used_library; /* one that a parent allows */
	bool attached;     /* some run was not started by `run` */
	bool credential;   /* one was withheld */
};

/* The two callbacks of a run_visitor, whose context is a struct needs. */
void needs_begin(void *context, const struct run *run, json_t *recorded);
int needs_add(void *context, const struct run *run, const struct operation *operation,
	      struct error *err);
/* After the last run: deals with the names that were looked up and never connected to. */
void needs_settle_lookups(struct needs *needs);
/* After the last run, and after folding: declares the variables that the draft uses. */
void needs_declare(struct needs *needs);
void needs_clear(struct needs *needs);
