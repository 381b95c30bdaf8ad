/*
 * The log worker's implementation of log/store/state_access.h, which asks the agent for everything.
 */
#pragma once

#include "log/store/state_access.h"

/* `state_dir` is for messages, and must outlive it. */
struct state_access *remote_state_access_new(const char *state_dir);
