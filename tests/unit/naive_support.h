/* The policy language read off its text by backtracking. It shares no code with the compiler. */
#pragma once

#include "policy/policy.h"

/* Whether a rule of that kind covers the path. */
bool naive_applies(const struct policy *policy, enum rule_kind kind, const char *path,
		   bool directory);
/* These leave `detail` at 0. */
struct ruling naive_path(const struct policy *policy, const char *path, bool directory,
			 unsigned question);
struct ruling naive_unix_path(const struct policy *policy, const char *path);
/* Whether a rule has `unless: made`, is of the other's kind, and covers the path. */
bool naive_may_stand_for(const struct policy *policy, unsigned number, unsigned other,
			 const char *path, bool directory);
