/*
 * A sandbox's counts of events, over every `sandboxes` map that it has had. An upgrade that copies
 * that map starts the new counts at zero and keeps the old map pinned, and a reader adds them up.
 * No count is ever moved, so none is lost or doubled, whenever the upgrade is cut short.
 */
#pragma once

#include <stdint.h>

#include "base/memory.h"
#include "bpf/include/abi.h"

/* Pins a `sandboxes` map of any build, so that its counts are included in the totals. */
int counts_keep(int map, struct error *err);
/* Removes the pin that counts_keep() made. */
void counts_drop(int map);

struct earlier_counts;

/* Opens each map that counts_keep() pinned, except `current`, and unpins the empty ones. */
int earlier_counts_open(int current, struct earlier_counts **out, struct error *err);
void earlier_counts_close(struct earlier_counts *counts);
/* Adds the earlier maps' counts to the sandbox's `produced` and `lost`. */
void earlier_counts_add(const struct earlier_counts *counts, struct sandbox *sandbox);
void earlier_counts_remove(const struct earlier_counts *counts, uint64_t cgroup);
