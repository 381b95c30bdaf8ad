/* How a new agent takes over the sandboxes of the last one. */
#pragma once

#include "daemon/registry.h"

/* Takes over what the log and the kernel say is live, and clears away what is not. */
int registry_adopt(struct registry *registry, struct error *err);
