/* Starts and watches the export worker. Each function accepts NULL, for an agent that has none. */
#pragma once

#include "daemon/registry.h"
#include "settings/export.h"

struct export_worker;

/* Returns NULL if the settings have no exporters or metrics. The arguments must outlive it. */
struct export_worker *export_worker_start(const struct export_settings *settings,
					  struct registry *registry);
/*
 * Call it each second. It records the worker's notices, and starts it again if it has died. Returns
 * how much longer than usual an idle agent should stay, in milliseconds.
 */
uint64_t export_worker_tick(struct export_worker *export);
/* Gives the exporters a few seconds, records what they have not sent, and frees `export`. */
void export_worker_stop(struct export_worker *export);
