/*
 * The agent's hold on its export process. That is a process of its own so that no collector can
 * take the agent's time or memory. Each function takes NULL for an agent that has none.
 */
#pragma once

#include "log/store/writer.h"
#include "settings/export.h"

struct export_child;

/* NULL where the settings turn nothing on. The arguments must outlive it. */
struct export_child *export_child_start(const struct export_settings *settings,
					const char *state_dir, struct log_writer *log);
/*
 * Call it each second; it never waits. It records the process's notices and starts it again if it
 * has died. Returns how much longer than usual an idle agent should stay, in milliseconds.
 */
uint64_t export_child_tick(struct export_child *child, bool log_failing);
/* Gives the exporters a few seconds, records what they have not sent, and frees `child`. */
void export_child_stop(struct export_child *child);
