/* Where a probe makes its test files, which the agent removes if the probe was killed. */
#pragma once

#define PLACE_COUNT 8
/* A parent gets the file FIXTURE_FOLDER SUFFIX "/" FIXTURE_FILE. */
#define FIXTURE_FOLDER "bailiff-probe-"
#define FIXTURE_FILE "fixture"

/* Best first: a run's private directories, then those in memory. "" is the root. */
extern const char *const fixture_parents[PLACE_COUNT];

/* Removes any that are left on the host. A probe before the start has the sandbox's id as suffix.
 */
void fixtures_sweep(const char *suffix);
