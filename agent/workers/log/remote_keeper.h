/* The keeper (log/store/keeper.h) that asks the agent. */
#pragma once

#include "log/store/keeper.h"

/* `state_dir` is for messages, and must outlive it. */
struct keeper *remote_keeper_new(const char *state_dir);
