/* Runs, summed up by the value of a label. */
#include "reports/index/handle.h"
#include "reports/index/row.h"
#include "reports/index/search.h"

#define NAME_LIMIT 200

static const struct search_order orders[] = {
	{ "denied", "all_denials", true },
	{ "runs", "all_runs", true },
	{ "failed", "all_failed", true },
	{ "name", "c.value", false },
	{ 0 },
};

static json_t *label_names(struct db *db)
{
	sqlite3_stmt *rows =
		db_rows(db, "SELECT DISTINCT key FROM cohorts WHERE key > x'' ORDER BY key LIMIT ?",
			db_number(NAME_LIMIT));
	json_t *names = json_array();

	while (db_next(db, rows)) {
		ProtobufCBinaryData name = column_bytes(rows, 0);

		json_array_append_new(names, json_text(name.data, name.len));
	}
	return names;
}

static json_t *group_json(sqlite3_stmt *rows)
{
	static const char *const keys[] = { "runs",    "live",        "failed", "incomplete",
					    "tripped", "denied_runs", "denied" };
	json_t *group = json_object();

	json_set_column(group, "value", rows, 0);
	json_object_set_new(group, "latest", json_time(column_number(rows, 1)));
	for (int i = 0; i < (int)COUNT(keys); i++)
		json_object_set_new(group, keys[i], json_count(column_number(rows, 2 + i)));
	return group;
}

/* Returns how many groups there are. */
static uint64_t add_groups(struct db *db, const struct search *search, json_t *groups)
{
	AUTO_FREE char *order =
		xasprintf("GROUP BY c.value ORDER BY %s %s, c.value", search->order->sql,
			  search_descends(search) ? "DESC" : "ASC");
	struct db_value key = db_string(search->by);
	sqlite3_stmt *rows = search_rows(
		db, search,
		"SELECT c.value, max(r.started), count(*) AS all_runs, sum(r.ended ISNULL),"
		" sum(r.outcome = 'failed') AS all_failed, sum(r.flaws != 0), sum(r.trips != 0),"
		" sum(r.denials != 0), total(r.denials) AS all_denials FROM cohorts c"
		" CROSS JOIN members m ON m.cohort = c.id CROSS JOIN runs r ON r.id = m.run"
		" WHERE c.key = ?",
		&key, order);
	uint64_t total = 0;

	for (; db_next(db, rows); total++)
		if (search_page_has(search, total))
			json_array_append_new(groups, group_json(rows));
	return total;
}

int run_index_groups(struct run_index *index, const struct strings *params, json_t **out,
		     struct error *err)
{
	AUTO(search_clear) struct search search = { 0 };
	json_t *groups, *answer;
	uint64_t total;
	struct db *db;

	if (search_parse(&(struct search_form){ orders, .takes_by = true }, params, &search, err) <
	    0)
		return -1;
	VEC_EACH (label, &search.labels)
		if (!search.by && !strchr(*label, '='))
			search.by = *label;
	db = answer_begin(index);
	search_begin(db, &search);
	groups = json_array();
	total = search.by ? add_groups(db, &search, groups) : 0;
	answer = json_pack("{so? so so so so}", "by",
			   search.by ? json_text(search.by, strlen(search.by)) : NULL, "labels",
			   label_names(db), "total", json_count(total), "offset",
			   json_count(search.offset), "groups", groups);
	return answer_finish(index, answer, out, err);
}
