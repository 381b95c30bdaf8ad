/* Turns a search's filters into SQL. */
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

static void set_add_rows(struct db *db, struct run_set *set, sqlite3_stmt *rows)
{
	while (db_next(db, rows)) {
		uint64_t run = column_number(rows, 0);

		if (run / 8 < set->size)
			set->bits[run / 8] |= 1u << run % 8;
	}
}

static void set_add_label(struct db *db, struct run_set *set, const char *label)
{
	size_t length = strcspn(label, "=");
	struct db_value key = db_bytes((ProtobufCBinaryData){ length, (uint8_t *)label });

	set_add_rows(db, set,
		     label[length] ? db_rows(db, WITH_LABEL " AND value = ?", key,
					     db_string(label + length + 1))
				   : db_rows(db, WITH_LABEL, key));
}

static void set_add_text(struct db *db, struct run_set *set, const char *text)
{
	static const char *const places[] = {
		"SELECT r.id FROM logs l CROSS JOIN runs r ON log = l.id WHERE contains(host, ?)",
		"SELECT run FROM words WHERE contains(text, ?)",
		(WITH_TRAIT "contains(text, ?)"),
	};

	for (size_t i = 0; i < COUNT(places); i++)
		set_add_rows(db, set, db_rows(db, places[i], db_string(text)));
}

/* SQLite would make a tree of each of these sets, which takes several times as long. */
void search_begin(struct db *db, struct search *search)
{
	uint64_t last = db_run_with(db, "SELECT max(id) FROM runs", NULL);
	size_t size = MIN(last, UINT32_MAX) / 8 + 1;

	if (search->target) {
		search->targeted = (struct run_set){ xcalloc(size, 1), size };
		set_add_rows(db, &search->targeted,
			     db_rows(db, WITH_TRAIT "kind >= ? AND contains(text, ?)",
				     db_number(TRAIT_TARGET), db_string(search->target)));
	}
	for (size_t i = 0; i < search->labels.count + (search->text != NULL); i++) {
		struct run_set set = { xcalloc(size, 1), size };

		if (i < search->labels.count)
			set_add_label(db, &set, search->labels.items[i]);
		else
			set_add_text(db, &set, search->text);
		for (size_t at = 0; search->matched.bits && at < size; at++)
			set.bits[at] &= search->matched.bits[at];
		free(TAKE_AS(search->matched, set).bits);
	}
}

static void add_set(struct statement *statement, const struct run_set *set)
{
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
	for (size_t i = 0; search->outcomes && run_outcomes[i]; i++)
		if (!(search->outcomes & 1u << i))
			ADD(statement, " AND r.outcome != ?", db_word(run_outcomes[i]));
	if (search->matched.bits)
		add_set(statement, &search->matched);
	if (search->target)
		add_set(statement, &search->targeted);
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
