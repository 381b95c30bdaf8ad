/* What the log worker may ask of the agent. */
#pragma once

#include "daemon/registry.h"

/* A request_handler, whose context is the registry. */
int log_request_serve(void *context, const Bailiff__WorkerRequest *request, int channel,
		      struct error *err);
