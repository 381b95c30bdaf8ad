/* Files that anyone may read, write and run, so that only a policy can refuse them. */
#pragma once

#include "policy/compile/tables.h"

#define PLACE_COUNT 8

struct fixtures {
	int root; /* the sandbox's root directory; not ours to close */
	const struct policy *policy;
	char *name;
	struct place {
		bool tried, made, runnable;
		int parent, folder;
	} places[PLACE_COUNT];
};

int fixtures_init(struct fixtures *fixtures, int root, const struct policy *policy,
		  struct error *err);
/* Returns the sandbox's path for a fixture that the policy allows, or denies; or NULL. */
char *fixtures_find(struct fixtures *fixtures, const struct tables *tables, enum access access,
		    bool allowed);
/* Removes the fixtures that were made. */
void fixtures_clear(struct fixtures *fixtures);
