/* What the evidence and verify commands both say of a bundle. */
#pragma once

#include "reports/evidence/bundle.h"

void standings_print(const struct assessment *assessment);
/* Returns a new object with the bundle's counts and each control's standing. */
json_t *bundle_json(const struct bundle *bundle);
