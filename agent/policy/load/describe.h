/* The effective policy, written out so that it can be loaded again and mean the same. */
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "policy/policy.h"

/* Returns the whole policy with nothing masked, for showing to the user who gave it. */
json_t *policy_object(const struct policy *policy);
/*
 * Returns the stored form, for the caller to free: one line of deterministic JSON, whose SHA-256 is
 * the policy's digest. Secrets and all values of env.set are masked first, so that the digest
 * cannot be used to guess them.
 */
char *policy_json(const struct policy *policy);
/* YAML for people, with each rule's origin as a comment. */
void policy_print(const struct policy *policy, FILE *out);
/* Formats a part of policy_object() as one line of YAML. The caller frees it. */
char *yaml_flow(json_t *value);
