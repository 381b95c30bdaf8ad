/* The checks of a policy's settings that `run` also applies to its options. */
#pragma once

#include "policy/policy.h"

/* `name` must be a key of `limits`. */
int limit_set(struct limits *limits, const char *name, const char *text, struct error *err);
bool env_name_is_valid(const char *name, bool wildcards);
