/* Guesses which part of a file's name will differ in the next run. */
#pragma once

#include <stdbool.h>

/*
 * Returns a pattern for a name that a run created, for the caller to free. Parts that look like a
 * pid, a time or a random string become wildcards, more readily if the run also `removed` the file.
 */
char *varying_pattern(const char *name, bool removed);
