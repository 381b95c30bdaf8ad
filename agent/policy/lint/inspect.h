/* The warnings that depend on how a policy's rules add up, and so need its compiled tables. */
#pragma once

#include "policy/compile/tables.h"

/* Adds to the policy's warnings and notes. */
void policy_inspect(struct policy *policy, const struct tables *tables);
/* The part of that which finds rules that can never match. */
void find_void_rules(struct policy *policy, const struct tables *tables);
