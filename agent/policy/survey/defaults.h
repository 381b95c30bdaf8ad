/*
 * What no shipped policy can say, since it depends on what lies on the host: the rules that keep
 * one run from harming the next, or from reaching a protected file by another name.
 */
#pragma once

#include "policy/request.h"

/* Symlinks must have been resolved, and the kept paths found. */
int defaults_add(struct policy *policy, const struct policy_request *request, struct error *err);
