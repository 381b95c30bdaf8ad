/* Says in sentences what a sandbox's record lacks, and what was checked of it. */
#pragma once

#include "log/query/stretch.h"
#include "reports/summary/summary.h"

/* Each returns a new value: an array, which is empty only for a whole record, and an object.
 * `doubtful` is as in lookup.h. */
json_t *problems_json(const char *state_dir, const struct stretch *stretch,
		      const struct summary *summary, bool doubtful);
json_t *verification_json(const struct stretch *stretch);
