/* The agent's part in `attach`: which cgroups may be confined. */
#pragma once

#include "daemon/registry.h"

int attached_start(struct registry *registry, Bailiff__AttachRequest *request, struct error *err);
/* Has systemd trusted as a runtime, if it is process 1. */
void attached_trust_init(void);
