/* The agent's hold on the export worker. Each function takes NULL for an agent that has none. */
#pragma once

#include "daemon/registry.h"
#include "settings/export.h"

struct export_worker;

/* NULL where the settings turn nothing on. The arguments must outlive it. */
struct export_worker *export_worker_start(const struct export_settings *settings,
					  struct registry *registry);
/*
 * Call it each second. It records the worker's notices, and starts it again if it has died. Returns
 * how much longer than usual an idle agent should stay, in milliseconds.
 */
uint64_t export_worker_tick(struct export_worker *export);
/* Gives the exporters a few seconds, records what they have not sent, and frees `export`. */
void export_worker_stop(struct export_worker *export);
