/*
 * A finding is a trait that a run was the first of a cohort to have. It is odder the more runs came
 * before without it. It is less odd the more runs have it by now, as with a new task, and the more
 * runs brought a new trait of its family, as with random names that no pattern caught. A label that
 * is unique to a run has no earlier runs, and so gives no finding.
 */
#pragma once

#include "reports/index/search.h"

struct finding {
	uint64_t run, started, trait, cohort, kind, family;
	uint64_t earlier, runs;
	double oddness;
	size_t turn; /* for findings_choose() */
};

struct findings {
	struct finding *items;
	size_t count, capacity;
};

struct finding_visitor {
	void (*visit)(const struct finding *finding, void *context);
	void *context;
};

/* Visits the findings of these runs, under the search's `by` and `kinds`. It keeps none of them. */
void findings_walk(struct db *db, const struct search *search, const struct run_set *runs,
		   struct finding_visitor visitor);
/*
 * Keeps at most `limit` of one run's findings, oddest first and one for each trait. Kinds and
 * families take turns, so that a flood of one does not hide another.
 */
void findings_choose(struct findings *findings, size_t limit);
