/* Tells the part of a file's name that will differ in the next run. */
#pragma once

#include <stdbool.h>

/*
 * A pattern for a name that a job made: the name itself, escaped, unless part of it looks like a
 * pid, a time or a random choice. Less will do for one that the job also `removed`. The caller
 * frees it.
 */
char *varying_pattern(const char *name, bool removed);
