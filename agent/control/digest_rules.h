#pragma once

#include "policy/policy.h"

/*
 * With fmod_ret the kernel cannot hash a program as it starts. This hashes the programs of the
 * policy's digest rules beforehand, and warns of each that it cannot hash, which will be denied.
 */
void digest_rules_prepare(const struct policy *policy);
