/* What a start record says about the run's surroundings. */
#pragma once

#include "learn/runs.h"

/* Fills in `vars`, `kept`, `search` and `launched`. Returns the recorded policy, or NULL if it has
 * none. */
json_t *recorded_start(const Bailiff__SandboxStart *start, struct run *run);
/* Whether allowed file accesses went unrecorded. */
bool recorded_no_files(const json_t *policy);
/* The value at "section.key" of a policy as JSON, or NULL. */
json_t *recorded_get(const json_t *policy, const char *key);
/* NAME=VALUE, for the caller to free. */
char *pair_text(const Bailiff__Pair *pair);
/* The private directory that holds the path, or NULL if it was one of the host's. */
const char *run_private_dir(const struct run *run, const char *path);
