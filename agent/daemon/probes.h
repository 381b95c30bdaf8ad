/*
 * Has each policy template probed once. The first `run` of a template probes its own sandbox, and
 * any that come meanwhile wait for it. If no trial fails, the start records of later runs name that
 * sandbox, and a `summary` record of the host's repeats the results. The agent keeps all this in
 * memory, so a new agent, and with it a new boot, begins afresh.
 */
#pragma once

#include "daemon/registry.h"
#include "log/store/writer.h"

/* The longest that a start waits for another sandbox's probe, before it makes its own. */
#define PROBE_PATIENCE_MS 10000

/* Whether another sandbox is making the probe that this start could rely on. */
bool probes_under_way(const struct registry *registry, const Bailiff__StartRequest *request);
/* Before a start: sets the record's `probed_in`. Returns whether the caller is to probe. */
bool probes_plan(struct registry *registry, Bailiff__StartRequest *request);
/* After it, with the position of its record. */
void probes_begin(struct entry *entry, bool due, struct log_position position);
/* Takes any results among a probe's records, once they are in the log. */
void probes_take(struct entry *entry, const Bailiff__ProbeRequest *request);
void probes_forget(struct registry *registry);
