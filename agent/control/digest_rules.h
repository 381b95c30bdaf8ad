#pragma once

#include "policy/policy.h"

/*
 * With fmod_ret the kernel cannot hash a program as it starts. This hashes the policy's pinned
 * programs beforehand, and warns of each that it cannot, since that one will be denied.
 */
void pins_prepare(const struct policy *policy);
