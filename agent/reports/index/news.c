/* The runs that have findings (oddness.h), each ranked by its oddest. */
#include <errno.h>

#include "base/text.h"
#include "event/render.h"
#include "reports/index/handle.h"
#include "reports/index/oddness.h"
#include "reports/index/row.h"

/* How many more than it will show a run may gather, before the best are chosen. */
#define SPARE_FINDINGS 200

static const struct search_order orders[] = {
	{ "unusual", "", true },
	{ "started", "", true },
	{ 0 },
};

struct odd_run {
	uint64_t id, started;
	double rank;
	struct findings findings; /* only for a run on the page */
};

struct news {
	struct db *db;
	const struct search *search;
	struct map runs; /* by id */
	struct run_set chosen, shown;
};

static void news_clear(struct news *news)
{
	struct odd_run *run;

	MAP_EACH (run, &news->runs)
		free(run->findings.items);
	map_clear(&news->runs);
	free(news->chosen.bits);
	free(news->shown.bits);
}

static void rank_run(const struct finding *finding, void *context)
{
	struct news *news = context;
	struct odd_run *run =
		map_add(&news->runs, &finding->run, sizeof(finding->run), sizeof(*run));

	run->id = finding->run;
	run->started = finding->started;
	if (is(news->search->order->name, "unusual"))
		run->rank = MAX(run->rank, finding->oddness);
}

static void keep_finding(const struct finding *finding, void *context)
{
	struct news *news = context;
	struct odd_run *run = map_find(&news->runs, &finding->run, sizeof(finding->run));

	VEC_PUSH(&run->findings, *finding);
	if (run->findings.count > 2 * news->search->findings + SPARE_FINDINGS)
		findings_choose(&run->findings, news->search->findings);
}

static int by_rank(const void *left, const void *right)
{
	const struct odd_run *one = *(void *const *)left, *other = *(void *const *)right;

	if (one->rank != other->rank)
		return one->rank < other->rank ? -1 : 1;
	if (one->started != other->started)
		return one->started < other->started ? -1 : 1;
	return (one->id > other->id) - (one->id < other->id);
}

static json_t *finding_json(struct db *db, const struct finding *finding)
{
	sqlite3_stmt *row = db_rows(
		db,
		"SELECT coalesce(example, text), text, action, verdict, seq, length(key),"
		" key || '=' || value FROM sightings, traits t, cohorts c"
		" WHERE run = ?1 AND trait = ?2 AND t.id = ?2 AND c.id = ?3",
		db_number(finding->run), db_number(finding->trait), db_number(finding->cohort));
	json_t *object;

	if (!db_next(db, row) || finding->kind > TRAIT_DENIAL) {
		db_condemn(db, "a trait cannot be read");
		return json_null();
	}
	object = json_pack("{ss ss so sn so so}", "kind", trait_names[finding->kind], "verdict",
			   verdict_name(column_number(row, 3)), "seq",
			   json_count(column_number(row, 4)), "label", "earlier_runs",
			   json_count(finding->earlier), "runs", json_count(finding->runs));
	json_set_column(object, "value", row, 0);
	json_set_column(object, "pattern", row, 1);
	json_set_column(object, "action", row, 2);
	if (column_number(row, 5))
		json_set_column(object, "label", row, 6);
	return object;
}

static json_t *odd_run_json(const struct news *news, struct odd_run *run)
{
	const struct search *search = news->search;
	json_t *object = run_json(news->db, run->id, search->target), *list = json_array();
	uint64_t total =
		db_run(news->db,
		       "SELECT count(DISTINCT trait) FROM members m"
		       " CROSS JOIN cohorts c ON c.id = m.cohort"
		       " CROSS JOIN firsts f USING (cohort, started, run)"
		       " CROSS JOIN traits t ON t.id = trait WHERE m.run = ?1"
		       " AND m.started > began AND (?2 ISNULL OR key = ?2) AND (1 << kind) & ?3",
		       db_number(run->id), search->by ? db_string(search->by) : DB_NULL,
		       db_number(search->kinds ?: ~0u));

	findings_choose(&run->findings, search->findings);
	VEC_EACH (finding, &run->findings)
		json_array_append_new(list, finding_json(news->db, finding));
	json_object_set_new(object, "new", list);
	json_object_set_new(object, "new_total", json_count(total));
	return object;
}

static json_t *page_json(struct news *news)
{
	const struct search *search = news->search;
	size_t total = map_count(&news->runs), count = 0;
	AUTO_FREE struct odd_run **ranked = xcalloc(total + 1, sizeof(struct odd_run *));
	VEC(struct odd_run *) page = { 0 };
	json_t *runs = json_array();
	struct odd_run *run;

	MAP_EACH (run, &news->runs)
		ranked[count++] = run;
	qsort(ranked, total, sizeof(struct odd_run *), by_rank);
	for (size_t i = search->offset; i < total && search_page_has(search, i); i++) {
		run = ranked[search_descends(search) ? total - 1 - i : i];
		run_set_add(&news->shown, run->id);
		VEC_PUSH(&page, run);
	}
	findings_walk(news->db, search, &news->shown,
		      (struct finding_visitor){ keep_finding, news });
	VEC_EACH (shown, &page)
		json_array_append_new(runs, odd_run_json(news, *shown));
	free(page.items);
	return runs;
}

/* Counts the runs with no finding whose records, or the index's part of them, may lack one. */
static uint64_t count_uncertain(const struct news *news)
{
	sqlite3_stmt *rows = db_rows_with(news->db, "SELECT id FROM runs WHERE flaws", NULL);
	uint64_t count = 0;

	while (db_next(news->db, rows)) {
		uint64_t id = column_number(rows, 0);

		count += run_set_has(&news->chosen, id) && !map_find(&news->runs, &id, sizeof(id));
	}
	return count;
}

int run_index_news(struct run_index *index, const struct strings *params, json_t **out,
		   struct error *err)
{
	AUTO(search_clear) struct search search = { 0 };
	AUTO(news_clear) struct news news = { .search = &search };
	json_t *answer;

	if (search_parse(&(struct search_form){ orders, .takes_by = true, .takes_findings = true },
			 params, &search, err) < 0)
		return -1;
	if (search.limit * search.findings > FINDINGS_LIMIT) {
		error_set(err, EINVAL, "limit times findings is over %d; lower one",
			  FINDINGS_LIMIT);
		return -1;
	}
	news.db = answer_begin(index);
	search_begin(news.db, &search);
	news.chosen = run_set_new(news.db);
	news.shown = run_set_new(news.db);
	run_set_add_rows(
		&news.chosen, news.db,
		search_rows(news.db, &search, "SELECT r.id FROM runs r WHERE TRUE", NULL, ""));
	findings_walk(news.db, &search, &news.chosen, (struct finding_visitor){ rank_run, &news });
	answer = json_pack("{so so so so}", "total", json_count(map_count(&news.runs)), "offset",
			   json_count(search.offset), "uncertain",
			   json_count(count_uncertain(&news)), "runs", page_json(&news));
	return answer_finish(index, answer, out, err);
}
