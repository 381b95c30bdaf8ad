/* The checks of a policy's settings that `run` also applies to its options. */
#pragma once

#include "policy/policy.h"

/* Parses `text` and sets one limit. `name` must be a key of the policy's `limits` section. */
int limit_set(struct limits *limits, const char *name, const char *text, struct error *err);
int workspace_set(struct policy *policy, const char *text, struct error *err);
bool env_name_is_valid(const char *name, bool wildcards);
