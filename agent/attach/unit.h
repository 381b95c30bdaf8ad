/* systemd's units: where one runs, and the drop-in that confines each of its starts. */
#pragma once

#include "base/memory.h"

/* Checks the name, and adds ".service" if it has no type. The caller frees it. */
int unit_name(const char *given, char **out, struct error *err);
/*
 * Its cgroup's directory, or NULL if it is not running. `id` gets its real name, since `unit` may
 * be an alias. An unknown unit is an error.
 */
int unit_cgroup(const char *unit, char **id, char **out, struct error *err);
/* The same for a process that systemd started for the unit. */
int unit_own_cgroup(const char *unit, char **out, struct error *err);

/* Refuses a service that the drop-in would break or come too late for, and warns of what it misses.
 */
int unit_check(const char *unit, struct error *err);
/* Where the drop-in goes. The caller frees it. */
char *unit_drop_in(const char *unit);
/* Has bailiff run with `arguments` before each start, which fails if that does. */
int unit_persist(const char *unit, const char *sandbox, const struct strings *arguments,
		 struct error *err);
/* Undoes that for whichever unit has the sandbox. Returns how many did, or -1. */
int unit_release(const char *sandbox, struct error *err);
