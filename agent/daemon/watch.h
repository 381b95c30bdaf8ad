/* Notices the sandboxes that end without anyone saying so. */
#pragma once

#include "daemon/registry.h"

/* Call it about once a second. A sandbox in which nothing happens costs no system call. */
void watch_for_ends(struct registry *registry);
