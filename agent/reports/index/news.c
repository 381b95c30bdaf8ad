/*
 * Finds the runs that were the first of a cohort to have a trait, and ranks them by how odd that
 * is. A trait is odder the more runs came before without it. It is less odd the more runs have it
 * by now, as with a new task, and the more runs brought a new trait of its family, as with random
 * names that no pattern caught. A label that is unique to a run has no earlier runs, and so says
 * nothing.
 */
#include "base/text.h"
#include "event/render.h"
#include "reports/index/handle.h"
#include "reports/index/row.h"
#include "reports/index/search.h"

/* To bound the memory. Past it, the oldest are left out. */
#define FINDING_LIMIT 200000
#define SHOWN_PER_RUN 20

static const struct search_order orders[] = { { "unusual", "", true },
					      { "started", "", true },
					      { 0 } };

struct family {
	uint64_t runs, last_run;
};

struct finding {
	uint64_t run, trait, cohort, started, runs, earlier;
	const struct family *family;
	double oddness;
};

/* A run, and where its findings are. */
struct odd_run {
	uint64_t id, started;
	struct finding *findings;
	size_t count;
	double rank;
	bool chosen;
};

struct news {
	struct db *db;
	const struct search *search;
	VEC(struct finding) findings;
	struct map families;
	VEC(struct odd_run) runs;
	bool partial;
};

static void news_clear(struct news *news)
{
	free(news->findings.items);
	free(news->runs.items);
	map_clear(&news->families);
}

#define COMPARE(left, right) (((left) > (right)) - ((left) < (right)))
#define DEFINE_ORDER(name, type, expression)                                                       \
	static int name(const void *first, const void *second)                                     \
	{                                                                                          \
		const __typeof__(type) *a = first, *b = second;                                    \
                                                                                                   \
		return expression;                                                                 \
	}
#define SORT(items, count, order) ((count) ? qsort(items, count, sizeof(*(items)), order) : (void)0)

DEFINE_ORDER(by_cohort, struct finding,
	     COMPARE(a->cohort, b->cohort) ?: COMPARE(a->started, b->started))
DEFINE_ORDER(by_run, struct finding,
	     COMPARE(a->run, b->run) ?: COMPARE(b->oddness, a->oddness) ?: COMPARE(a->trait, b->trait) ?: COMPARE(a->cohort, b->cohort))
DEFINE_ORDER(by_id, struct odd_run, COMPARE(a->id, b->id))
DEFINE_ORDER(by_rank, struct odd_run,
	     COMPARE(b->chosen, a->chosen) ?: COMPARE(b->rank, a->rank) ?: COMPARE(b->started, a->started) ?: COMPARE(b->id, a->id))

static void gather(struct news *news)
{
	const struct search *search = news->search;
	sqlite3_stmt *rows = db_rows(
		news->db,
		"SELECT f.run, f.trait, f.cohort, f.started, f.runs, t.family FROM cohorts c"
		" CROSS JOIN firsts f ON f.cohort = c.id CROSS JOIN traits t ON t.id = f.trait"
		" WHERE c.runs > 1 AND f.started > c.began AND (?1 ISNULL OR c.key = ?1)"
		" AND (1 << t.kind) & ?2 ORDER BY f.started DESC, f.run LIMIT ?3",
		search->by ? db_string(search->by) : DB_NULL, db_number(search->kinds ?: ~0u),
		db_number(FINDING_LIMIT));

	while (db_next(news->db, rows)) {
		uint64_t run = column_number(rows, 0),
			 key[] = { column_number(rows, 2), column_number(rows, 5) };
		struct family *family = map_add(&news->families, key, sizeof(key), sizeof(*family));

		family->runs += TAKE_AS(family->last_run, run) != run;
		VEC_PUSH(&news->findings,
			 (struct finding){ run, column_number(rows, 1), key[0],
					   column_number(rows, 3), column_number(rows, 4),
					   .family = family });
	}
	news->partial = news->findings.count == FINDING_LIMIT;
}

/* In this order, each cohort's members are counted only once. */
static void weigh(struct news *news)
{
	struct finding last = { 0 };

	SORT(news->findings.items, news->findings.count, by_cohort);
	VEC_EACH (finding, &news->findings) {
		if (finding->cohort != last.cohort)
			last = (struct finding){ 0 };
		finding->earlier = last.earlier;
		if (finding->started != last.started)
			finding->earlier +=
				db_run(news->db,
				       "SELECT count(*) FROM members WHERE cohort = ?"
				       " AND started >= ? AND started < ?",
				       db_number(finding->cohort), db_number(last.started),
				       db_number(finding->started));
		finding->oddness = (double)finding->earlier / (double)MAX(finding->runs, 1) /
				   (double)MAX(finding->family->runs, 1);
		last = *finding;
	}
}

/* Returns how many runs pass the filters. They come first. */
static size_t rank_runs(struct news *news)
{
	double sign = search_descends(news->search) ? 1 : -1;
	bool by_time = is(news->search->order->name, "started");
	sqlite3_stmt *rows;
	size_t total = 0;

	SORT(news->findings.items, news->findings.count, by_run);
	VEC_EACH (finding, &news->findings) {
		if (finding == news->findings.items || finding->run != finding[-1].run)
			VEC_PUSH(
				&news->runs,
				(struct odd_run){ finding->run, finding->started, finding,
						  .rank = sign * (by_time ? (double)finding->started
									  : finding->oddness) });
		news->runs.items[news->runs.count - 1].count++;
	}
	rows = search_rows(news->db, news->search, "SELECT r.id FROM runs r WHERE TRUE", NULL, "");
	while (news->runs.count && db_next(news->db, rows)) {
		struct odd_run *run =
			bsearch(&(struct odd_run){ .id = column_number(rows, 0) }, news->runs.items,
				news->runs.count, sizeof(*run), by_id);

		if (run && !TAKE_AS(run->chosen, true))
			total++;
	}
	SORT(news->runs.items, news->runs.count, by_rank);
	return total;
}

static json_t *finding_json(struct db *db, const struct finding *finding)
{
	sqlite3_stmt *row = db_rows(
		db,
		"SELECT kind, coalesce(example, text), text, action, verdict, seq,"
		" length(key), key || '=' || value FROM sightings, traits t, cohorts c"
		" WHERE run = ?1 AND trait = ?2 AND t.id = ?2 AND c.id = ?3",
		db_number(finding->run), db_number(finding->trait), db_number(finding->cohort));
	json_t *object;

	if (!db_next(db, row) || column_number(row, 0) > TRAIT_DENIAL) {
		db_condemn(db, "a trait cannot be read");
		return json_null();
	}
	object = json_pack("{ss ss so sn so so}", "kind", trait_names[column_number(row, 0)],
			   "verdict", verdict_name(column_number(row, 4)), "seq",
			   json_count(column_number(row, 5)), "label", "earlier_runs",
			   json_count(finding->earlier), "runs", json_count(finding->runs));
	json_set_column(object, "value", row, 1);
	json_set_column(object, "pattern", row, 2);
	json_set_column(object, "action", row, 3);
	if (column_number(row, 6))
		json_set_column(object, "label", row, 7);
	return object;
}

/* A trait that is new in several cohorts is shown for the one where it is oddest. */
static json_t *odd_run_json(struct db *db, const struct odd_run *run, const char *target)
{
	json_t *object = run_json(db, run->id, target), *list = json_array();
	AUTO(map_clear) struct map traits = { 0 };

	for (const struct finding *at = run->findings; at < run->findings + run->count; at++)
		if (!TAKE_AS(*(bool *)map_add(&traits, &at->trait, sizeof(at->trait), sizeof(bool)),
			     true) &&
		    map_count(&traits) <= SHOWN_PER_RUN)
			json_array_append_new(list, finding_json(db, at));
	json_object_set_new(object, "new", list);
	json_object_set_new(object, "new_total", json_count(map_count(&traits)));
	return object;
}

int run_index_news(struct run_index *index, const struct strings *params, json_t **out,
		   struct error *err)
{
	AUTO(search_clear) struct search search = { 0 };
	AUTO(news_clear) struct news news = { .search = &search };
	json_t *runs;
	size_t total;

	if (search_parse(&(struct search_form){ orders, .takes_by = true, .takes_kind = true },
			 params, &search, err) < 0)
		return -1;
	news.db = answer_begin(index);
	search_begin(news.db, &search);
	gather(&news);
	weigh(&news);
	total = rank_runs(&news);
	runs = json_array();
	for (size_t i = search.offset; i < total && search_page_has(&search, i); i++)
		json_array_append_new(runs,
				      odd_run_json(news.db, &news.runs.items[i], search.target));
	return answer_finish(index,
			     json_pack("{so so sb so}", "total", json_count(total), "offset",
				       json_count(search.offset), "partial", news.partial, "runs",
				       runs),
			     out, err);
}
