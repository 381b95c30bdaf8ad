/* What a record adds to its sandbox's totals, for the writer and for readers alike. */
#pragma once

#include <stdbool.h>

#include "event.pb-c.h"

/* Adds a record, but not to the per-rule hits. Returns whether it is a decision on the workload. */
bool totals_add(Bailiff__Totals *totals, const Bailiff__Event *event);
/* Returns "tools.NAME: RULE" if a tool's policy ruled, for the caller to free, or else NULL. */
char *event_tools_rule(const Bailiff__Event *event);
/* Returns a copy without the per-rule hits, and so with no pointers to free. */
Bailiff__Totals totals_without_hits(const Bailiff__Totals *totals);
/* The strongest `then` that is in force, or NULL. `totals` may be NULL too. */
const char *totals_tripped(const Bailiff__Totals *totals);
/* For a table of sandboxes: "killed", "frozen" or "offline" after such a trip, and else `usual`. */
const char *totals_state(const Bailiff__Totals *totals, const char *usual);
/* Counts all operations, whether stored or reported lost. */
uint64_t totals_operations(const Bailiff__Totals *totals);

/* Whether the record says that for a time the policy may not have been enforced. */
bool event_is_coverage_gap(const Bailiff__Event *event);
/* Whether the record reports a coverage gap or any other loss of events. */
bool event_is_hole(const Bailiff__Event *event);
/* Whether it says that the log cannot be written, or that a probe failed. */
bool event_is_alarm(const Bailiff__Event *event);

/* Whether this is the result of a trial that failed. `probe` may be NULL. */
bool probe_failed(const Bailiff__Probe *probe);
/* Whether it failed because a forbidden call worked. */
bool probe_breached(const Bailiff__Probe *probe);

/* What the records of requests add up to. */
struct request_totals {
	uint64_t count, denied, with_secret; /* `denied` includes would-be denials */
	uint64_t bytes_sent, bytes_received;
};

/* Ignores any other record. */
void request_totals_add(struct request_totals *totals, const Bailiff__Event *event);
