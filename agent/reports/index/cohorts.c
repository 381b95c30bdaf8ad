#include "reports/index/cohorts.h"

#include "event/fields.h"
#include "reports/index/tables.h"

/* A run has a row for each trait in each cohort, so it is compared under its first labels only. */
#define COMPARED_LABELS 16

#define ADD_FIRSTS(select)                                                                         \
	"INSERT INTO firsts " select " ON CONFLICT DO UPDATE SET runs = runs + 1,"                 \
	" run = iif(excluded.started < started, excluded.run, run),"                               \
	" started = min(started, excluded.started)"
#define ITS_FIRSTS                                                                                 \
	"(cohort, trait) IN (SELECT cohort, trait FROM members JOIN sightings USING (run)"         \
	" WHERE run = ?1 AND compared)"
#define ITS_COHORTS "id IN (SELECT cohort FROM members WHERE run = ?1)"

static void join(struct db *db, uint64_t run, const Bailiff__Event *start, const char *key,
		 ProtobufCBinaryData value, bool compared)
{
	/* A log in format 1 has no template's digest. */
	struct db_value template = start->start->template_digest.len
					   ? db_bytes(start->start->template_digest)
					   : db_string(start->start->policy_name),
			started = db_number(start->time);
	uint64_t cohort =
		db_run(db, "SELECT id FROM cohorts WHERE key = ? AND value = ? AND template = ?",
		       db_string(key), db_bytes(value), template);

	if (!cohort)
		cohort = db_insert(db, "INSERT INTO cohorts VALUES (NULL, ?, ?, ?, 0, ?)",
				   db_string(key), db_bytes(value), template, started);
	if (!db_change(db, "INSERT OR IGNORE INTO members VALUES (?, ?, ?, ?)", db_number(run),
		       db_number(cohort), started, db_number(compared)))
		return;
	db_run(db, "UPDATE cohorts SET runs = runs + 1, began = min(began, ?) WHERE id = ?",
	       started, db_number(cohort));
	if (compared)
		db_run(db,
		       ADD_FIRSTS("SELECT ?, trait, run, ?, 1 FROM sightings CROSS JOIN traits"
				  " ON id = trait WHERE run = ? AND kind <= ?"),
		       db_number(cohort), started, db_number(run), db_number(TRAIT_DENIAL));
}

void cohorts_join(struct db *db, uint64_t run, const Bailiff__Event *start)
{
	join(db, run, start, "", field_of(""), true);
	for (size_t i = 0; i < start->start->n_labels; i++)
		join(db, run, start, start->start->labels[i]->key, start->start->labels[i]->value,
		     i < COMPARED_LABELS);
}

void cohorts_note(struct db *db, uint64_t run, uint64_t trait)
{
	db_run(db,
	       ADD_FIRSTS("SELECT cohort, ?, run, started, 1 FROM members"
			  " WHERE run = ? AND compared"),
	       db_number(trait), db_number(run));
}

void cohorts_leave(struct db *db, uint64_t run)
{
	static const char *const steps[] = {
		"DELETE FROM firsts WHERE runs = 1 AND " ITS_FIRSTS,
		"UPDATE firsts SET runs = runs - 1 WHERE " ITS_FIRSTS,
		("UPDATE firsts SET (run, started) = (SELECT m.run, m.started FROM members m"
		 " CROSS JOIN sightings s ON s.run = m.run AND s.trait = firsts.trait"
		 " WHERE m.cohort = firsts.cohort AND m.run != ?1 ORDER BY m.started LIMIT 1)"
		 " WHERE run = ?1 AND " ITS_FIRSTS),
		"DELETE FROM cohorts WHERE runs = 1 AND " ITS_COHORTS,
		("UPDATE cohorts SET runs = runs - 1, began = (SELECT started FROM members"
		 " WHERE cohort = id AND run != ?1 ORDER BY started LIMIT 1) WHERE " ITS_COHORTS),
		"DELETE FROM members WHERE run = ?1",
	};

	for (size_t i = 0; i < COUNT(steps); i++)
		db_run(db, steps[i], db_number(run));
}
