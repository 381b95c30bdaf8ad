/* A policy's template is what runs have in common when only their variables differ. */
#pragma once

#include "policy/policy.h"

/*
 * Hashes the rules and the limits as they were written, and the settings that grant something. It
 * leaves out what the variables hold, and the rules that were added for this host's files. So it
 * can group runs, but it vouches for the grants of none.
 */
void template_digest(const struct policy *policy, uint8_t out[DIGEST_SIZE]);
