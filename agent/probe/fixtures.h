/* Files that anyone may read, write and run, so that only a policy can refuse them. */
#pragma once

#include "policy/compile/tables.h"

#define PLACE_COUNT 8

struct fixtures {
	int root; /* the sandbox's; not ours to close */
	char *name;
	struct place {
		bool tried, made, runnable;
		int parent, folder;
	} places[PLACE_COUNT];
};

int fixtures_init(struct fixtures *fixtures, int root, struct error *err);
/* The path, as the sandbox sees it, of one that the policy allows or does not. Or NULL. */
char *fixtures_find(struct fixtures *fixtures, const struct tables *tables, enum access access,
		    bool allowed);
/* Removes them. */
void fixtures_clear(struct fixtures *fixtures);
