/*
 * What the loader added to a recorded run's policy for the files that the host had then (see
 * defaults.h), so that another policy can be tried as that run would have had it.
 */
#pragma once

#include "base/json.h"
#include "policy/policy.h"

/* Whether the loader added this entry of a list of rules in a recorded policy. */
bool recall_was_added(const json_t *entry);
/* `recorded` is from policy_json(), or is anything else. `texts` names its rules, in order. */
json_t *recall_gather(const json_t *recorded, const struct strings *texts);
/* Adds patterns for those of the recorded policy's own files that it kept from its workload. */
void recall_policy_files(const json_t *recalled, struct strings *out);
/* Adds what was gathered, which may be NULL. Do this before files.exempt is applied. */
void recall_apply(struct policy *policy, const json_t *recalled);
