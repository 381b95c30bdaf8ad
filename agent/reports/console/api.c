#include "reports/console/api.h"

#include "base/text.h"
#include "reports/console/parameters.h"
#include "reports/console/pool.h"
#include "reports/console/reply.h"
#include "reports/console/stream.h"
#include "reports/console/watch.h"

/* Each has threads of its own, so that a slow search or a long run delays only its like. */
enum pool_kind {
	POOL_NOW,
	POOL_LISTS,
	POOL_RUN,
	POOL_COUNT
};

static const size_t pool_threads[POOL_COUNT] = { 1, 2, 2 };

static const struct route {
	const char *name;
	size_t further_names;
	answerer *answer;
	enum pool_kind pool;
} routes[] = {
	{ "now", 0, answer_now, POOL_NOW },         { "runs", 0, answer_runs, POOL_LISTS },
	{ "groups", 0, answer_groups, POOL_LISTS }, { "new", 0, answer_new, POOL_LISTS },
	{ "runs", 2, answer_run, POOL_RUN },
};

struct api {
	struct streams *streams;
	struct pool *pools[POOL_COUNT];
};

int api_start(struct event_base *loop, const struct strings *state_dirs, const char *index_path,
	      struct api **out, struct error *err)
{
	struct api *api = *out = xcalloc(1, sizeof(*api));
	struct sources sources = { .state_dirs = state_dirs, .live = live_new(state_dirs->count) };

	api->streams = streams_new(loop, sources.live);
	for (size_t i = 0; i < state_dirs->count; i++)
		if (watch_start(state_dirs->items[i], i, sources.live, err) < 0)
			return -1;
	if (indexer_start(state_dirs, index_path, &sources.indexer, err) < 0)
		return -1;
	for (size_t i = 0; i < POOL_COUNT; i++)
		if (pool_start(loop, pool_threads[i], sources, index_path, &api->pools[i], err) < 0)
			return -1;
	return 0;
}

static const struct route *route_of(const struct strings *names)
{
	for (const struct route *route = routes; route < routes + COUNT(routes); route++)
		if (names->count == 1 + route->further_names && is(names->items[0], route->name))
			return route;
	return NULL;
}

static void take_stream(struct api *api, struct evhttp_request *request,
			const struct strings *parameters)
{
	const char *after =
		evhttp_find_header(evhttp_request_get_input_headers(request), "Last-Event-ID");

	if (parameters->count > 1 ||
	    (parameters->count && !starts_with(parameters->items[0], "after="))) {
		reply_error(request, HTTP_BADREQUEST, "the stream's only parameter is \"after\"");
		return;
	}
	/* A client that reconnects by itself keeps its first address, and adds the header. */
	if (!after && parameters->count)
		after = parameters->items[0] + strlen("after=");
	streams_add(api->streams, request, after && *after ? after : NULL);
}

void api_take(struct api *api, struct evhttp_request *request, const char *path)
{
	const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
	AUTO(question_clear) struct question question = { 0 };
	const struct route *route;
	struct error err;

	if (parameters_parse(query, &question.parameters, &err) < 0 ||
	    path_parse(path + strlen(API_PREFIX), &question.names, &err) < 0)
		reply_error(request, HTTP_BADREQUEST, err.text);
	else if (is(path, API_STREAM))
		take_stream(api, request, &question.parameters);
	else if ((route = route_of(&question.names)))
		pool_ask(api->pools[route->pool], request, route->answer,
			 TAKE_AS(question, (struct question){ 0 }));
	else
		reply_error(request, HTTP_NOTFOUND, "the API has no such path");
}
