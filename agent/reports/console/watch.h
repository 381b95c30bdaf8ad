/*
 * Follows one log on a thread of its own, and tells live.h of it. So a host whose disk stalls or
 * whose log floods delays no other.
 */
#pragma once

#include "reports/console/live.h"

/* `host` is its place among the hosts of `live`. */
int watch_start(const char *state_dir, size_t host, struct live *live, struct error *err);
