/* What `run --probe` shares with the probe command. */
#pragma once

#include "run/run.h"

/* For a run_request's `before_start`. Fails unless every trial passed or was skipped. */
int probe_before_start(const struct run_request *run, const char *sandbox_id, struct error *err);
