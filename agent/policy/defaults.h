/*
 * What no shipped policy can say, since it depends on what lies on the host: the rules that keep
 * one run from harming the next, or from reaching a protected file by another name.
 */
#pragma once

#include "policy/load.h"

/* How events name the added rules that files.exempt lifts, after "files.read_only: ". */
#define GIT_FILES "git's hooks and configuration"
#define START_UP_FILES "the home's start-up files"
#define PROTECTED_DIRS "the directories above protected paths"
/* And the one that it does not. */
#define POLICY_FILES "the policy's own files"
/* The reason of every added rule starts so, by which it is known in a recorded policy. */
#define ADDED_BECAUSE "bailiff adds this rule: "

/* Symlinks must have been resolved, and the kept paths found. */
int defaults_add(struct policy *policy, const struct policy_request *request, struct error *err);
