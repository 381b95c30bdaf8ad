/* Resolves a path as a workload would see it, also where it does not exist yet. */
#pragma once

#include <stdbool.h>

#include "base/memory.h"

struct walk {
	char *path; /* absolute and clean; NULL if the links loop, or lead past the longest path */
	struct strings links;     /* where each link that was followed lies */
	struct strings spellings; /* the whole path as it read when each link was reached */
	/* The first of `links` that someone other than root could have made, or NULL. */
	const char *loose_link;
};

/*
 * Resolves the absolute `path` within the directory `root`. What differs from one process to the
 * next (/proc, /dev/fd, the private home) is taken as written. Only if `cwd` is not NULL do
 * /proc/self/cwd, /proc/self/root and /proc/thread-self lead anywhere.
 */
int walk_path(int root, const char *path, const char *cwd, struct walk *out, struct error *err);
/* The same from this process's own root, for a path that may be relative. The caller frees it. */
int walk_here(const char *path, char **out, struct error *err);
void walk_clear(struct walk *walk);
