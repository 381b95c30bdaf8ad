/* Files that the workload's user may read, write and run, so that only a policy can refuse them. */
#pragma once

#include "host/fixture_places.h"
#include "policy/compile/tables.h"

struct fixtures {
	int root; /* the sandbox's root directory; not ours to close */
	const struct policy *policy;
	uid_t owner;
	bool attested;
	bool wanted; /* the last search found the verdict that it wanted somewhere */
	char *name;
	struct place {
		bool tried, made, runnable;
		int parent, folder;
	} places[PLACE_COUNT];
};

/* The name is random unless `sandbox_id` is given, as it is where no workload can learn it. */
int fixtures_name(struct fixtures *fixtures, const char *sandbox_id, struct error *err);
/* Returns the sandbox's path for a fixture that the policy allows, or denies; or NULL. */
char *fixtures_find(struct fixtures *fixtures, const struct tables *tables, enum access access,
		    bool allowed);
/* Removes the fixtures that were made. */
void fixtures_clear(struct fixtures *fixtures);
