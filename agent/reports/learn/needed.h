/* What the runs so far have needed. */
#pragma once

#include "reports/learn/tree.h"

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
