/* Lists of runs: those that a search finds, and those of the present moment. */
#include "base/clock.h"
#include "reports/index/handle.h"
#include "reports/index/row.h"
#include "reports/index/search.h"

#define LIVE_LIMIT 100
#define ENDED_LIMIT 20
#define CHART_MINUTES 60
#define NS_PER_MINUTE (60 * NS_PER_SECOND)

static const struct search_order orders[] = {
	{ "started", "r.started", true },
	{ "name", "r.name", false },
	{ "host", "(SELECT host FROM logs WHERE id = r.log)", false },
	{ "policy", "r.policy", false },
	{ "outcome", "r.outcome", false },
	{ "duration", "r.ended - r.started", true },
	{ "denied", "r.denials", true },
	{ 0 },
};

int run_index_check(const char *key, const char *value, struct error *err)
{
	AUTO(search_clear) struct search search = { 0 };

	return search_set(&(struct search_form){ orders, .unlimited = true }, &search, key, value,
			  err);
}

/* Counts the runs that were left out for want of a trait, though their records may lack it. */
static uint64_t count_uncertain(struct db *db, const struct search *search)
{
	static const char *const count =
		"SELECT count(*) FROM runs r INDEXED BY runs_in_doubt WHERE flaws";
	struct search wider = *search;
	sqlite3_stmt *rows;
	uint64_t doubtful;

	if (!search->denied && !search->having.bits)
		return 0;
	wider.denied = false;
	wider.having = (struct run_set){ 0 };
	rows = search_rows(db, &wider, count, NULL, "");
	doubtful = db_next(db, rows) ? column_number(rows, 0) : 0;
	rows = search_rows(db, search, count, NULL, "");
	return db_next(db, rows) ? doubtful - column_number(rows, 0) : 0;
}

/* With no visitor, the answer lists the runs. */
static int find_runs(struct run_index *index, const struct strings *params,
		     const struct run_visitor *visitor, json_t **out, struct error *err)
{
	AUTO(search_clear) struct search search = { 0 };
	AUTO_FREE char *order = NULL;
	VEC(uint64_t) page = { 0 };
	json_t *runs, *answer;
	uint64_t total = 0;
	sqlite3_stmt *rows;
	const char *way;
	struct db *db;

	if (search_parse(&(struct search_form){ orders, .unlimited = visitor }, params, &search,
			 err) < 0)
		return -1;
	way = search_descends(&search) ? "DESC" : "ASC";
	order = xasprintf("ORDER BY %s %s, r.id %s", search.order->sql, way,
			  search.order == orders ? way : "DESC");
	db = answer_begin(index);
	search_begin(db, &search);
	rows = search_rows(db, &search, "SELECT r.id FROM runs r WHERE TRUE", NULL, order);
	for (; db_next(db, rows); total++)
		if (search_page_has(&search, total))
			VEC_PUSH(&page, column_number(rows, 0));
	runs = json_array();
	for (size_t i = 0; i < page.count && !db->fault; i++) {
		AUTO(json_decref_auto)
		json_t *run =
			run_json(db, page.items[visitor ? page.count - 1 - i : i], search.target);

		if (visitor && !db->fault)
			visitor->visit(run, visitor->context);
		else
			json_array_append(runs, run);
	}
	free(page.items);
	answer = json_pack("{so so so so}", "total", json_count(total), "offset",
			   json_count(search.offset), "runs", runs, "uncertain",
			   json_count(count_uncertain(db, &search)));
	return answer_finish(index, answer, out, err);
}

int run_index_runs(struct run_index *index, const struct strings *params, json_t **out,
		   struct error *err)
{
	return find_runs(index, params, NULL, out, err);
}

int run_index_visit(struct run_index *index, const struct strings *params,
		    struct run_visitor visitor, json_t **out, struct error *err)
{
	return find_runs(index, params, &visitor, out, err);
}

static json_t *list_of(struct db *db, const char *sql, uint64_t limit)
{
	sqlite3_stmt *rows = db_rows(db, sql, db_number(limit));
	json_t *runs = json_array();

	while (db_next(db, rows))
		json_array_append_new(runs, run_json(db, column_number(rows, 0), NULL));
	return runs;
}

static json_t *chart_json(struct db *db, uint64_t now)
{
	static const char *const keys[] = { "allowed", "denied", "would_deny", "quiet",
					    "lost",    "gaps",   "trips",      "started" };
	uint64_t last = MAX(now / NS_PER_MINUTE, CHART_MINUTES);
	json_t *chart = json_array();

	for (uint64_t minute = last - CHART_MINUTES + 1; minute <= last; minute++) {
		json_t *point = json_pack("{so}", "time", json_time(minute * NS_PER_MINUTE));
		sqlite3_stmt *sums = db_rows(
			db,
			"SELECT total(allowed), total(denied), total(would_deny), total(quiet),"
			" total(lost), total(gaps), total(trips), total(started) FROM minutes"
			" WHERE minute = ?",
			db_number(minute));

		for (int i = 0, found = db_next(db, sums); found && i < (int)COUNT(keys); i++)
			json_object_set_new(point, keys[i], json_count(column_number(sums, i)));
		json_array_append_new(chart, point);
	}
	return chart;
}

int run_index_now(struct run_index *index, uint64_t now, json_t **out, struct error *err)
{
	struct db *db = answer_begin(index);
	json_t *answer = json_object();

	json_object_set_new(answer, "live",
			    list_of(db,
				    "SELECT id FROM runs INDEXED BY runs_by_end WHERE ended ISNULL"
				    " ORDER BY started DESC LIMIT ?",
				    LIVE_LIMIT));
	json_object_set_new(
		answer, "live_total",
		json_count(db_run_with(db, "SELECT count(*) FROM runs WHERE ended ISNULL", NULL)));
	json_object_set_new(
		answer, "ended",
		list_of(db, "SELECT id FROM runs WHERE ended NOTNULL ORDER BY ended DESC LIMIT ?",
			ENDED_LIMIT));
	json_object_set_new(answer, "chart", chart_json(db, now));
	return answer_finish(index, answer, out, err);
}
