/* Stores what a probe reports. */
#pragma once

#include "daemon/registry.h"

int probe_serve(struct registry *registry, const Bailiff__ProbeRequest *request,
		Bailiff__Response *response, struct error *err);
