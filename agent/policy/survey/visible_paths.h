/*
 * `run` covers the host's temporary directories with private ones, and keeps visible the paths
 * beneath them that the workload was given.
 */
#pragma once

#include "policy/policy.h"

#define PRIVATE_DIR_COUNT 4

/* The home is the last. */
extern const char *const private_dirs[PRIVATE_DIR_COUNT];

/*
 * Fills `policy->kept`. A rule on a whole private directory means the private one, so the kept
 * paths become exceptions to it: otherwise `read: /tmp/tasks` would be writable through `/tmp`.
 */
void policy_keep_paths(struct policy *policy);
/* The same for a run in the past, whose `kept` paths may have gone since. */
void policy_keep_recorded(struct policy *policy, const struct strings *kept);
/* Whether what lies at `path` goes when the sandbox ends. */
bool path_is_private(const struct policy *policy, const char *path);
