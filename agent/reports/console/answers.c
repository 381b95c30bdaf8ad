#include "reports/console/answers.h"

#include <errno.h>

#include "base/clock.h"
#include "base/text.h"
#include "reports/console/reply.h"
#include "reports/show/show.h"

#define ANY_HOST "-"

typedef int index_query(struct run_index *index, const struct strings *parameters, json_t **out,
			struct error *err);

static int refusal(int status, const char *text, json_t **out)
{
	*out = error_json(text);
	return status;
}

static json_t *indexing_json(const struct indexing *indexing)
{
	const char *fault = indexing->fault.text;

	return json_pack("{s:i,s:o*}", "percent", indexing->percent, "error",
			 *fault ? json_text(fault, strlen(fault)) : NULL);
}

/* An index that may lack runs never answers as if it had them all. */
static int ask_index(const struct sources *sources, index_query *query,
		     const struct strings *parameters, json_t **out)
{
	struct indexing indexing = indexer_progress(sources->indexer);
	struct error err = { .code = EAGAIN };

	if (indexing.ready && query(sources->index, parameters, out, &err) == 0) {
		if (indexing.behind)
			json_object_set_new(*out, "behind", json_true());
		return HTTP_OK;
	}
	if (err.code == EINVAL)
		return refusal(HTTP_BADREQUEST, err.text, out);
	if (err.code != EAGAIN)
		indexing.fault = err;
	*out = error_json(*indexing.fault.text ? indexing.fault.text
					       : "the index of runs is being built");
	json_object_set_new(*out, "indexing", indexing_json(&indexing));
	return HTTP_SERVUNAVAIL;
}

static int query_now(struct run_index *index, const struct strings *parameters, json_t **out,
		     struct error *err)
{
	(void)parameters;
	return run_index_now(index, time_now_ns(), out, err);
}

int answer_now(const struct sources *sources, const struct question *question, json_t **out)
{
	AUTO(json_decref_auto) json_t *runs = NULL;
	char time[TIME_TEXT_SIZE];

	if (question->parameters.count)
		return refusal(HTTP_BADREQUEST, "this path takes no parameter", out);
	*out = live_snapshot(sources->live);
	json_object_set_new(*out, "time", json_string(time_format(time_now_ns(), 9, time)));
	/* Health and denials need no index, so the answer is good without one. */
	ask_index(sources, query_now, NULL, &runs);
	json_object_del(runs, "error");
	json_object_update(*out, runs);
	return HTTP_OK;
}

int answer_runs(const struct sources *sources, const struct question *question, json_t **out)
{
	return ask_index(sources, run_index_runs, &question->parameters, out);
}

int answer_groups(const struct sources *sources, const struct question *question, json_t **out)
{
	return ask_index(sources, run_index_groups, &question->parameters, out);
}

int answer_new(const struct sources *sources, const struct question *question, json_t **out)
{
	return ask_index(sources, run_index_news, &question->parameters, out);
}

static bool has_text(const json_t *run, const char *key, const char *text)
{
	return is(json_string_value(json_object_get(run, key)), text);
}

/* For a run that the index does not have yet, so that a link to it works from its first moment. */
static int search_logs(const struct sources *sources, const char *host, const char *id,
		       json_t **out, struct error *err)
{
	int result = 0;

	VEC_EACH (state_dir, sources->state_dirs) {
		AUTO(json_decref_auto) json_t *run = NULL;
		struct error fault;
		int found =
			show_page_json(*state_dir, id, (struct log_position){ 0 }, &run, &fault);

		if (found > 0 && has_text(run, "sandbox_id", id) &&
		    (!host || has_text(run, "host", host))) {
			*out = TAKE(run);
			return 1;
		}
		if (found < 0 && fault.code != ENOENT) {
			*err = fault;
			result = -1;
		}
	}
	return result;
}

int answer_run(const struct sources *sources, const struct question *question, json_t **out)
{
	const char *host = is(question->names.items[1], ANY_HOST) ? NULL : question->names.items[1];
	const char *id = question->names.items[2];
	struct run_place place;
	struct error err;
	int found;

	if (question->parameters.count)
		return refusal(HTTP_BADREQUEST, "this path takes no parameter", out);
	if (indexer_progress(sources->indexer).ready &&
	    run_index_locate(sources->index, host, id, &place, &err) == 0)
		found = show_page_json(sources->state_dirs->items[place.log], id, place.first, out,
				       &err);
	else
		found = search_logs(sources, host, id, out, &err);
	if (found < 0)
		return refusal(HTTP_INTERNAL, err.text, out);
	return found ? HTTP_OK
		     : refusal(HTTP_NOTFOUND,
			       "no run has that id; retention may have dropped it, or its log may "
			       "not be among this console's",
			       out);
}
