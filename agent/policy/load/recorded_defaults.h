/*
 * Recovers the rules that the loader added to a recorded run's policy (survey/defaults.h). They
 * depend on the files that the host had then, so replaying under another policy must reuse them.
 */
#pragma once

#include "base/json.h"
#include "policy/policy.h"

/* Whether the loader added this entry of a list of rules in a recorded policy. */
bool rule_was_added(const json_t *entry);
/*
 * Extracts the added rules from `recorded`, which may be malformed. `texts` names its rules in
 * order.
 */
json_t *recorded_defaults_gather(const json_t *recorded, const struct strings *texts);
/* Adds the patterns that kept the recorded run's policy files read-only. */
void recorded_defaults_policy_files(const json_t *defaults, struct strings *out);
/* Adds the extracted rules, if not NULL, to `policy`. Call it before files.exempt is applied. */
void recorded_defaults_apply(struct policy *policy, const json_t *defaults);
