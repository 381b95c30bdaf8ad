/* Turns a search's filters into SQL. */
#include "base/text.h"
#include "reports/index/row.h"
#include "reports/index/search.h"

#define WITH_TRAIT "SELECT run FROM traits CROSS JOIN sightings ON trait = id WHERE "
#define WITH_LABEL "SELECT run FROM cohorts CROSS JOIN members ON cohort = id WHERE key = ?"

struct statement {
	FILE *sql;
	struct db_values values;
};

static void add_with(struct statement *statement, const char *sql, const struct db_values *values)
{
	fputs(sql, statement->sql);
	VEC_EACH (value, values)
		VEC_PUSH(&statement->values, *value);
}

#define ADD(statement, sql, ...) add_with(statement, sql, DB_VALUES(__VA_ARGS__))

static struct run_set with_label(struct db *db, const char *label)
{
	size_t length = strcspn(label, "=");
	struct db_value key = db_bytes((ProtobufCBinaryData){ length, (uint8_t *)label });
	struct run_set set = run_set_new(db);

	run_set_add_rows(&set, db,
			 label[length] ? db_rows(db, WITH_LABEL " AND value = ?", key,
						 db_string(label + length + 1))
				       : db_rows(db, WITH_LABEL, key));
	return set;
}

static struct run_set with_text(struct db *db, const char *text)
{
	static const char *const places[] = {
		"SELECT r.id FROM logs l CROSS JOIN runs r ON log = l.id WHERE contains(host, ?)",
		"SELECT run FROM words WHERE contains(text, ?)",
		(WITH_TRAIT "contains(text, ?)"),
	};
	struct run_set set = run_set_new(db);

	for (size_t i = 0; i < COUNT(places); i++)
		run_set_add_rows(&set, db, db_rows(db, places[i], db_string(text)));
	return set;
}

void search_begin(struct db *db, struct search *search)
{
	if (search->target) {
		search->having = run_set_new(db);
		run_set_add_rows(&search->having, db,
				 db_rows(db, WITH_TRAIT "kind >= ? AND contains(text, ?)",
					 db_number(TRAIT_TARGET), db_string(search->target)));
	}
	if (search->text)
		run_set_narrow(&search->having, with_text(db, search->text));
	VEC_EACH (label, &search->labels)
		run_set_narrow(&search->labelled, with_label(db, *label));
}

/* A run that a tripwire only froze or took offline, or would have, counts as tripped too. */
static void add_outcomes(struct statement *statement, unsigned outcomes)
{
	fputs(" AND (FALSE", statement->sql);
	for (size_t i = 0; run_outcomes[i]; i++) {
		if (!(outcomes & 1u << i))
			continue;
		ADD(statement, " OR r.outcome = ?", db_word(run_outcomes[i]));
		if (is(run_outcomes[i], "tripped"))
			fputs(" OR r.trips", statement->sql);
	}
	fputc(')', statement->sql);
}

static void add_set(struct statement *statement, const struct run_set *set)
{
	if (set->bits)
		ADD(statement, " AND has_bit(?, r.id)",
		    db_bytes((ProtobufCBinaryData){ set->size, set->bits }));
}

static void add_filters(struct statement *statement, const struct search *search)
{
	if (search->denied)
		fputs(" AND r.denials", statement->sql);
	if (search->incomplete)
		fputs(" AND r.flaws", statement->sql);
	if (search->since)
		ADD(statement, " AND (r.ended < ?) IS NOT TRUE", db_number(search->since));
	if (search->until != UINT64_MAX)
		ADD(statement, " AND r.started < ?", db_number(search->until));
	if (search->policy)
		ADD(statement, " AND r.policy = ?", db_string(search->policy));
	if (search->host)
		ADD(statement, " AND r.log IN (SELECT id FROM logs WHERE host = ?)",
		    db_string(search->host));
	if (search->outcomes)
		add_outcomes(statement, search->outcomes);
	add_set(statement, &search->labelled);
	add_set(statement, &search->having);
}

sqlite3_stmt *search_rows(struct db *db, const struct search *search, const char *before,
			  const struct db_value *value, const char *after)
{
	AUTO_FREE char *sql = NULL;
	size_t size;
	struct statement statement = { .sql = open_memstream(&sql, &size) };
	sqlite3_stmt *rows;

	fputs(before, statement.sql);
	if (value)
		VEC_PUSH(&statement.values, *value);
	add_filters(&statement, search);
	fprintf(statement.sql, " %s", after);
	fclose(statement.sql);
	rows = db_rows_with(db, sql, &statement.values);
	free(statement.values.items);
	return rows;
}
