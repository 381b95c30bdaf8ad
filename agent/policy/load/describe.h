/* The effective policy, written out so that it can be loaded again and mean the same. */
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "policy/policy.h"

/* All of it, for the user who gave it. */
json_t *policy_object(const struct policy *policy);
/*
 * What is stored: one line of deterministic JSON, whose SHA-256 is the policy's digest. Secrets,
 * and all values of env.set, are masked first, so the digest is no way to guess one. The caller
 * frees it.
 */
char *policy_json(const struct policy *policy);
/* YAML for people, with each rule's origin as a comment. */
void policy_print(const struct policy *policy, FILE *out);
/* A part of such a description as one line of YAML. The caller frees it. */
char *yaml_flow(json_t *value);
