/* The effective policy, written out so that it can be loaded again and mean the same. */
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "policy/policy.h"

/* One line of deterministic JSON, whose SHA-256 is the policy's digest. The caller frees it. */
char *policy_json(const struct policy *policy);
/* YAML for people, with each rule's origin as a comment. */
void policy_print(const struct policy *policy, FILE *out);
/* A part of such a description as one line of YAML. The caller frees it. */
char *yaml_flow(json_t *value);
