/* What the network worker may ask of the agent. None of it waits for a disk. */
#pragma once

#include "daemon/registry.h"

/* A request_handler, whose context is the registry. */
int net_request_serve(void *context, const Bailiff__WorkerRequest *request, int channel,
		      struct error *err);
