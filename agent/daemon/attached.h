/* The agent's part in attach, reload and detach. */
#pragma once

#include "daemon/registry.h"

int attached_start(struct registry *registry, Bailiff__AttachRequest *request, struct error *err);
/* Either the whole of the new policy takes effect, or the old one stays. */
int attached_reload(struct registry *registry, struct entry *entry, Bailiff__StartRequest *request,
		    struct error *err);
/* Has systemd trusted as a runtime, if it is process 1. */
void attached_trust_init(void);
/* Forgets what attached_start() kept for the sandbox. */
void attached_forget(const struct entry *entry);
