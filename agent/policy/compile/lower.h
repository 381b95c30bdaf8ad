/* What each kind of rule means, as marks and scores in an NFA. */
#pragma once

#include "policy/compile/nfa.h"
#include "policy/policy.h"

/* Each starts `nfa` afresh; clear it even after a failure. */
int lower_policy(const struct policy *policy, struct nfa *nfa, struct error *err);

/*
 * Only the pinned rules, scored so that the first two slots name rules with the highest and the
 * lowest digest number. They have one digest exactly when all that cover a path agree.
 */
int lower_pins(const struct policy *policy, struct nfa *nfa, struct error *err);
