/* Decides when the kernel's events are read: a lone one at once, and a stream of them in batches.
 */
#pragma once

#include <event2/event.h>

#include "daemon/registry.h"

struct pump;

int pump_open(struct event_base *loop, struct registry *registry, struct pump **out,
	      struct error *err);
void pump_close(struct pump *pump);
DEFINE_AUTO(struct pump, pump_close)
