/* The agent's part in `attach`: which cgroups may be confined. */
#pragma once

#include "daemon/registry.h"

int attached_start(struct registry *registry, Bailiff__AttachRequest *request, struct error *err);
/* Marks process 1 as a trusted runtime in the kernel, if it is systemd. */
void attached_trust_init(void);
