/*
 * The names that a workload's writable directories held before it started. No event tells whether
 * a rename replaced a file, or whether O_CREAT found one.
 */
#pragma once

#include "base/json.h"
#include "policy/policy.h"
#include "run/view.h"

/* Both are objects whose keys are paths. */
struct inventory {
	json_t *inodes;
	json_t *listed; /* the directories whose entries are all in `inodes` */
};

enum presence {
	PRESENT,
	ABSENT,
	PRESENCE_UNKNOWN,
};

/* Lists breadth first. The rest of a very large or slow tree is left unknown. */
void inventory_take(const struct policy *policy, const struct view *view, struct inventory *out);
enum presence inventory_find(const struct inventory *inventory, const char *path);
void inventory_clear(struct inventory *inventory);
