/* files.exempt, which becomes an exception of each rule that it lifts. */
#pragma once

#include "policy/load/layers.h"

/* Every exempt path is compared with every protected one. */
#define EXEMPT_LIMIT 1024

/* Symlinks must have been resolved. */
int exempt_apply(struct policy *policy, const struct layers *layers, struct error *err);
