/*
 * The names that a workload's writable directories held before it started. No event tells whether
 * a rename replaced a file, or whether O_CREAT found one.
 */
#pragma once

#include "base/json.h"
#include "policy/policy.h"

/* Both are objects whose keys are paths. */
struct inventory {
	json_t *inodes;
	json_t *listed; /* all that these held directly is in `inodes` */
};

enum presence {
	PRESENT,
	ABSENT,
	PRESENCE_UNKNOWN,
};

/* Goes level by level, and leaves the rest of a very large or slow tree unknown. */
void inventory_take(const struct policy *policy, struct inventory *out);
enum presence inventory_find(const struct inventory *inventory, const char *path);
void inventory_clear(struct inventory *inventory);
