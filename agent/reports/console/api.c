#include "reports/console/api.h"

#include "base/clock.h"
#include "base/text.h"
#include "reports/console/parameters.h"
#include "reports/console/reply.h"
#include "reports/console/stream.h"
#include "reports/console/watch.h"

struct api {
	struct live *live;
	struct streams *streams;
};

int api_start(struct event_base *loop, const struct strings *state_dirs, struct api **out,
	      struct error *err)
{
	struct api *api = *out = xcalloc(1, sizeof(*api));

	api->live = live_new(state_dirs->count);
	api->streams = streams_new(loop, api->live);
	for (size_t i = 0; i < state_dirs->count; i++)
		if (watch_start(state_dirs->items[i], i, api->live, err) < 0)
			return -1;
	return 0;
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
	AUTO(strings_clear) struct strings parameters = { 0 };
	AUTO(json_decref_auto) json_t *now = NULL;
	char time[TIME_TEXT_SIZE];
	struct error err;

	if (parameters_parse(query, &parameters, &err) < 0) {
		reply_error(request, HTTP_BADREQUEST, err.text);
	} else if (is(path, API_STREAM)) {
		take_stream(api, request, &parameters);
	} else if (is(path, API_PREFIX "now")) {
		now = live_snapshot(api->live);
		json_object_set_new(now, "time", json_string(time_format(time_now_ns(), 9, time)));
		reply_json(request, HTTP_OK, now);
	} else {
		reply_error(request, HTTP_NOTFOUND, "the API has no such path");
	}
}
