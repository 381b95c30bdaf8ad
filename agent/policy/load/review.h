/* Finds the grants that are wider than they look, as far as each rule shows that by itself. */
#pragma once

#include "policy/policy.h"

/* Adds to the policy's warnings. Its links must have been resolved. */
void policy_review(struct policy *policy);

/* Adds a warning that ends in a remedy or, where `because` acknowledges it, a note. */
void review_warn(struct policy *policy, struct origin origin, const char *because,
		 const char *remedy, const char *format, ...) PRINTF(5);
/* The same about a rule, whose text starts the message. */
#define warn_rule(policy, rule, remedy, format, ...)                                               \
	review_warn(policy, (rule)->origin, (rule)->because, remedy, "\"%.200s\" " format,         \
		    (rule)->text, ##__VA_ARGS__)
/* Whether the rule's place depends on where the policy runs, of which a check knows nothing. */
bool rule_follows_workdir(const struct rule *rule);
/* What makes a weakening or a capability dangerous, or NULL for a narrow capability. */
const char *grant_consequence(const struct grant *grant);
