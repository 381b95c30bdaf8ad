#include "reports/index/oddness.h"

/* To bound the memory. A cohort's further families are taken to be as rare as can be. */
#define FAMILY_LIMIT 50000

struct family {
	uint64_t runs, last_run;
};

struct walk {
	struct db *db;
	const struct search *search;
	const struct run_set *runs;
	struct finding_visitor visitor;
};

/* In order of start. The cohort's first run has none, as nothing came before it. */
static sqlite3_stmt *findings_of(const struct walk *walk, uint64_t cohort, uint64_t began)
{
	return db_rows(walk->db,
		       "SELECT run, started, trait, kind, family, runs FROM firsts"
		       " CROSS JOIN traits ON id = trait WHERE cohort = ? AND started > ?"
		       " AND (1 << kind) & ? ORDER BY started, run",
		       db_number(cohort), db_number(began), db_number(walk->search->kinds ?: ~0u));
}

/* Returns whether any of the cohort's findings is wanted. */
static bool count_families(const struct walk *walk, sqlite3_stmt *rows, struct map *families)
{
	bool wanted = false;

	while (db_next(walk->db, rows)) {
		uint64_t run = column_number(rows, 0), key = column_number(rows, 4);
		struct family *family =
			map_count(families) < FAMILY_LIMIT
				? map_add(families, &key, sizeof(key), sizeof(*family))
				: map_find(families, &key, sizeof(key));

		if (family)
			family->runs += TAKE_AS(family->last_run, run) != run;
		wanted |= run_set_has(walk->runs, run);
	}
	return wanted;
}

static void walk_cohort(const struct walk *walk, uint64_t cohort, uint64_t began)
{
	AUTO(map_clear) struct map families = { 0 };
	uint64_t earlier = 0, counted_to = 0;
	sqlite3_stmt *rows;

	if (!count_families(walk, findings_of(walk, cohort, began), &families))
		return;
	for (rows = findings_of(walk, cohort, began); db_next(walk->db, rows);) {
		struct finding finding = { .run = column_number(rows, 0),
					   .started = column_number(rows, 1),
					   .trait = column_number(rows, 2),
					   .kind = column_number(rows, 3),
					   .family = column_number(rows, 4),
					   .runs = column_number(rows, 5),
					   .cohort = cohort };
		const struct family *family;

		if (!run_set_has(walk->runs, finding.run))
			continue;
		if (finding.started != counted_to)
			earlier += db_run(walk->db,
					  "SELECT count(*) FROM members WHERE cohort = ?"
					  " AND started >= ? AND started < ?",
					  db_number(cohort), db_number(counted_to),
					  db_number(finding.started));
		counted_to = finding.started;
		family = map_find(&families, &finding.family, sizeof(finding.family));
		finding.earlier = earlier;
		finding.oddness = (double)earlier / (double)MAX(finding.runs, 1) /
				  (double)(family ? MAX(family->runs, 1) : 1);
		walk->visitor.visit(&finding, walk->visitor.context);
	}
}

void findings_walk(struct db *db, const struct search *search, const struct run_set *runs,
		   struct finding_visitor visitor)
{
	sqlite3_stmt *cohorts = db_rows(db,
					"SELECT id, began FROM cohorts WHERE runs > 1"
					" AND (?1 ISNULL OR key = ?1) AND EXISTS (SELECT 1"
					" FROM firsts WHERE cohort = id AND started > began)",
					search->by ? db_string(search->by) : DB_NULL);

	while (db_next(db, cohorts))
		walk_cohort(&(struct walk){ db, search, runs, visitor }, column_number(cohorts, 0),
			    column_number(cohorts, 1));
}

static int by_turn(const void *left, const void *right)
{
	const struct finding *one = left, *other = right;

	if (one->turn != other->turn)
		return one->turn < other->turn ? -1 : 1;
	if (one->oddness != other->oddness)
		return one->oddness > other->oddness ? -1 : 1;
	if (one->trait != other->trait)
		return one->trait < other->trait ? -1 : 1;
	return (one->cohort > other->cohort) - (one->cohort < other->cohort);
}

static void sort(struct findings *findings)
{
	if (findings->count)
		qsort(findings->items, findings->count, sizeof(*findings->items), by_turn);
}

/* Gives each its place among those that share the field at this offset, and sorts by that. */
static void take_turns(struct findings *findings, size_t field)
{
	AUTO(map_clear) struct map counts = { 0 };

	VEC_EACH (finding, findings) {
		size_t *count =
			map_add(&counts, (char *)finding + field, sizeof(uint64_t), sizeof(*count));

		finding->turn = (*count)++;
	}
	sort(findings);
}

static void end_turns(struct findings *findings)
{
	VEC_EACH (finding, findings)
		finding->turn = 0;
	sort(findings);
}

void findings_choose(struct findings *findings, size_t limit)
{
	end_turns(findings);
	take_turns(findings, offsetof(struct finding, trait));
	while (findings->count && findings->items[findings->count - 1].turn)
		findings->count--;
	take_turns(findings, offsetof(struct finding, family));
	take_turns(findings, offsetof(struct finding, kind));
	findings->count = MIN(findings->count, limit);
	end_turns(findings);
}
