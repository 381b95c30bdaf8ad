/* Implements `bailiff unload`. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Ends the agent, if one was started on demand, and removes everything from the kernel. */
int agent_unload(bool force, struct error *err);
