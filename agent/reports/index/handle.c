#include "reports/index/handle.h"

#include <errno.h>

#include "reports/index/row.h"
#include "reports/index/source.h"

#define SLICE_MS 100
/* So that a log which changes as it is read, or a disk that garbles, ends in an error. */
#define REBUILD_LIMIT 4

struct run_index {
	struct db db;
	VEC(struct index_source) sources;
	unsigned rebuilds; /* since it was last up to date */
	bool current;
};

struct run_index *run_index_new(const struct strings *state_dirs, const char *path)
{
	struct run_index *index = xcalloc(1, sizeof(*index));

	index->db.path = path ? xstrdup(path) : NULL;
	for (size_t i = 0; i < state_dirs->count; i++)
		VEC_PUSH(&index->sources,
			 (struct index_source){ i, .state_dir = xstrdup(state_dirs->items[i]) });
	return index;
}

void run_index_free(struct run_index *index)
{
	if (!index)
		return;
	VEC_EACH (source, &index->sources) {
		index_source_rest(source);
		free(source->state_dir);
	}
	free(index->sources.items);
	db_close(&index->db);
	free(index->db.path);
	free(index);
}

int run_index_update(struct run_index *index, struct error *err)
{
	bool more = false;

	db_begin(&index->db, true);
	VEC_EACH (source, &index->sources)
		more |= index_source_read(source, &index->db, 1 + SLICE_MS / index->sources.count);
	index->current = false;
	if (db_finish(&index->db, err) < 0) {
		VEC_EACH (source, &index->sources)
			index_source_rest(source);
		if (err->code == EAGAIN && ++index->rebuilds <= REBUILD_LIMIT)
			return 1;
		index->rebuilds = 0;
		return -1;
	}
	index->current = !more;
	index->rebuilds = more ? index->rebuilds : 0;
	return more;
}

int run_index_percent(const struct run_index *index)
{
	uint64_t done = 0, all = 1;

	VEC_EACH (source, &index->sources) {
		done += source->mark.segment - MIN(source->mark.segment, source->span.first);
		all += MAX(source->mark.segment, source->span.last) - source->span.first;
	}
	return index->current ? 100 : (int)(100 * (double)done / (double)all);
}

struct db *answer_begin(struct run_index *index)
{
	db_begin(&index->db, false);
	return &index->db;
}

int answer_finish(struct run_index *index, json_t *answer, json_t **out, struct error *err)
{
	AUTO(json_decref_auto) json_t *owned = answer;
	AUTO(json_decref_auto) json_t *problems = json_array();
	struct db *db = &index->db;
	bool built = db_run_with(db, "SELECT count(built) FROM logs", NULL) == index->sources.count;
	sqlite3_stmt *rows = db_rows_with(db,
					  "SELECT host, state_dir, coalesce(fault, damage) AS text"
					  " FROM logs WHERE text NOTNULL",
					  NULL);

	while (db_next(db, rows)) {
		json_t *problem = json_object();

		json_set_column(problem, "host", rows, 0);
		json_set_column(problem, "state_dir", rows, 1);
		json_set_column(problem, "error", rows, 2);
		json_array_append_new(problems, problem);
	}
	if (db_finish(db, err) < 0)
		return -1;
	if (!built) {
		error_set(err, EAGAIN, "the index of runs is being built");
		return -1;
	}
	if (owned) {
		json_object_set(owned, "problems", problems);
		*out = TAKE(owned);
	}
	return 0;
}

int run_index_locate(struct run_index *index, const char *host, const char *sandbox_id,
		     struct run_place *out, struct error *err)
{
	struct db *db = answer_begin(index);
	sqlite3_stmt *row = db_rows(db,
				    "SELECT log, r.first_segment, first_offset,"
				    " iif(ended ISNULL, 0, last_segment) FROM runs r"
				    " JOIN logs l ON l.id = log WHERE sandbox_id = ?1"
				    " AND (?2 ISNULL OR host = ?2) ORDER BY sandbox_seq DESC, log",
				    db_string(sandbox_id), host ? db_string(host) : DB_NULL);
	bool found = db_next(db, row) && column_number(row, 0) < index->sources.count;

	if (found)
		*out = (struct run_place){ column_number(row, 0),
					   { column_number(row, 1), column_number(row, 2) },
					   column_number(row, 3) };
	if (answer_finish(index, NULL, NULL, err) < 0)
		return -1;
	if (!found)
		error_set(err, ESRCH, "no run has the id \"%.100s\"", sandbox_id);
	return found ? 0 : -1;
}
