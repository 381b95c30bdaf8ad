/* What a record adds to its sandbox's totals, for the writer and for readers alike. */
#pragma once

#include <stdbool.h>

#include "event.pb-c.h"

/* Leaves the hits alone. Returns whether the record is a decision about the workload. */
bool totals_add(Bailiff__Totals *totals, const Bailiff__Event *event);
/* A copy that points to nothing. */
Bailiff__Totals totals_without_hits(const Bailiff__Totals *totals);
/* All that were stored or reported lost. */
uint64_t totals_operations(const Bailiff__Totals *totals);

/* Whether it says that for a time the policy may not have been enforced. */
bool event_is_coverage_gap(const Bailiff__Event *event);
/* That, or any other word that the log does not hold all that happened. */
bool event_is_hole(const Bailiff__Event *event);
