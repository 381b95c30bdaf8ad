/* What `run` shares with the probe command. */
#pragma once

#include "run/run.h"

/* For a run_request's `probe`. A trial that fails is an error under --probe, and else a warning. */
int probe_before_start(const struct run_request *run, const char *sandbox_id, struct error *err);
