/* The files that a workload changed, as they stand after its last process has gone. */
#pragma once

#include "base/json.h"
#include "policy/tables.h"

/*
 * `paths` is the `changed` object of a summary. Returns a sorted array of objects with `path` and
 * `state`. It follows no symlink, and reads nothing that the policy would not let the workload
 * read.
 */
json_t *changes_describe(json_t *paths, const struct policy *policy, const struct tables *tables);
