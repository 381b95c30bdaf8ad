/* The agent's part in workspaces: it drops the layers that nobody is to keep, and records `apply`.
 */
#pragma once

#include "daemon/registry.h"

/*
 * Removes the temporary layers of ended sandboxes, on a thread of its own, since that can take
 * long. With `ended`, it does nothing unless that sandbox has such a layer.
 */
void layers_tidy(const struct registry *registry, const struct entry *ended);
int layers_record_apply(struct registry *registry, const Bailiff__ApplyRequest *request,
			struct error *err);
