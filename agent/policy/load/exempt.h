/* files.exempt, which becomes an exception of each rule that it lifts. */
#pragma once

#include "policy/load/layers.h"

/* A low limit, because every exempt path is compared with every protected one. */
#define EXEMPT_LIMIT 1024

/* Call this after symlinks have been resolved. */
int exempt_apply(struct policy *policy, const struct layers *layers, struct error *err);
