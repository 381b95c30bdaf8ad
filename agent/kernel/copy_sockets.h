/*
 * Copies a map that stores a value with each socket. User space cannot list such a map, so a small
 * program, written here for the two layouts, visits each entry in the kernel.
 */
#pragma once

#include "kernel/layout.h"

/*
 * Loads that program, by a plan from layout_plan(). Returns a descriptor for socket_copier_run().
 */
int socket_copier_open(int old_map, int new_map, const struct map_layout *old, const int *plan,
		       struct error *err);
/* Copies each socket's value. Returns 1 if any differed, 0 if none did, or -1 on failure. */
int socket_copier_run(int copier, struct error *err);
