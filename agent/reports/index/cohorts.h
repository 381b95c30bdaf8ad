/*
 * A cohort is the runs that have one policy template, or one template and one label. For each trait
 * that a cohort has seen, `firsts` holds the earliest run with it and how many have it. That does
 * not depend on the order in which the logs are read, or on when a run got its labels.
 */
#pragma once

#include "event.pb-c.h"
#include "reports/index/database.h"

/* Puts the run in its template's cohort, and in one for each label. It may be in some already. */
void cohorts_join(struct db *db, uint64_t run, const Bailiff__Event *start);
/* Call it once for each trait of a kind that is compared. */
void cohorts_note(struct db *db, uint64_t run, uint64_t trait);
/* Call it before the run's sightings are deleted. */
void cohorts_leave(struct db *db, uint64_t run);
