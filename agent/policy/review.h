/* Finds the grants that are wider than they look. */
#pragma once

#include "policy/policy.h"

/* Adds to the policy's warnings. Its links must have been resolved. */
void policy_review(struct policy *policy);
