/* What a start record says about the run's surroundings. */
#pragma once

#include "event/started.h"
#include "reports/learn/run.h"

/* Fills in `vars`, `visible_paths`, `search` and `launched`. Returns the recorded policy. */
json_t *recorded_start(const Bailiff__SandboxStart *start, struct run *run);
/* The private directory that holds the path, or NULL if it was one of the host's. */
const char *run_private_dir(const struct run *run, const char *path);
/* As recorded_start(), for a reload record, which changes only the variables. */
json_t *recorded_reload(const Bailiff__SandboxStart *start, struct run *run);
