/* What a start record says about the run's surroundings. */
#pragma once

#include "event/started.h"
#include "reports/learn/run.h"

/* Fills in `vars`, `kept`, `search` and `launched`. Returns what recorded_policy() does. */
json_t *recorded_start(const Bailiff__SandboxStart *start, struct run *run);
/* The private directory that holds the path, or NULL if it was one of the host's. */
const char *run_private_dir(const struct run *run, const char *path);
/* The same for a reload, which changes only its variables. */
json_t *recorded_reload(const Bailiff__SandboxStart *start, struct run *run);
