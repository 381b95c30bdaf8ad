#include "workers/export/endpoint.h"

#include <event2/buffer.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <string.h>

#include "base/library.h"

#define REQUEST_SIZE_LIMIT 8192
#define PATIENCE_SECONDS 10

#define FUNCTIONS(X)                                                                               \
	X(evhttp_new)                                                                              \
	X(evhttp_free)                                                                             \
	X(evhttp_bind_listener)                                                                    \
	X(evhttp_set_gencb)                                                                        \
	X(evhttp_set_timeout)                                                                      \
	X(evhttp_set_allowed_methods)                                                              \
	X(evhttp_set_max_headers_size)                                                             \
	X(evhttp_set_max_body_size)                                                                \
	X(evhttp_request_get_command)                                                              \
	X(evhttp_request_get_evhttp_uri)                                                           \
	X(evhttp_uri_get_path)                                                                     \
	X(evhttp_request_get_output_headers)                                                       \
	X(evhttp_request_get_output_buffer)                                                        \
	X(evhttp_add_header)                                                                       \
	X(evhttp_send_reply)
DEFINE_LIBRARY(extra, "libevent_extra-2.1.so.7", FUNCTIONS)

struct metrics_endpoint {
	struct evhttp *http;
	vitals_source *source;
	void *context;
};

/* Returns the HTTP status. */
static int answer(struct metrics_endpoint *endpoint, const char *path, const char **type, FILE *out)
{
	bool metrics = strcmp(path, "/metrics") == 0, healthy = true;
	struct vitals vitals = { 0 };

	*type = "text/plain; version=0.0.4; charset=utf-8";
	if (!metrics && strcmp(path, "/healthz") != 0) {
		fputs("Try /metrics or /healthz.\n", out);
		return HTTP_NOTFOUND;
	}
	endpoint->source(endpoint->context, &vitals);
	if (metrics) {
		metrics_print(&vitals, out);
	} else {
		*type = "application/json";
		healthy = health_print(&vitals, out);
	}
	free(vitals.exporters.items);
	return healthy ? HTTP_OK : HTTP_SERVUNAVAIL;
}

static void on_request(struct evhttp_request *request, void *context)
{
	const char *path = extra.evhttp_uri_get_path(extra.evhttp_request_get_evhttp_uri(request));
	AUTO_FREE char *body = NULL;
	const char *type;
	size_t size;
	FILE *out = open_memstream(&body, &size);
	int status;

	if (!out)
		abort();
	status = answer(context, path ? path : "", &type, out);
	fclose(out);
	extra.evhttp_add_header(extra.evhttp_request_get_output_headers(request), "Content-Type",
				type);
	if (extra.evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
		evbuffer_add(extra.evhttp_request_get_output_buffer(request), body, size);
	extra.evhttp_send_reply(request, status, NULL, NULL);
}

int metrics_endpoint_open(struct event_base *loop, int socket, vitals_source *source, void *context,
			  struct metrics_endpoint **out, struct error *err)
{
	AUTO_CLOSE int fd = socket;
	struct metrics_endpoint *endpoint;
	struct evconnlistener *listener;

	if (extra_load(err) < 0)
		return -1;
	listener = evconnlistener_new(loop, NULL, NULL, LEV_OPT_CLOSE_ON_FREE, 0, TAKE_FD(fd));
	if (!listener)
		abort();
	endpoint = xcalloc(1, sizeof(*endpoint));
	*endpoint = (struct metrics_endpoint){ extra.evhttp_new(loop), source, context };
	if (!endpoint->http || !extra.evhttp_bind_listener(endpoint->http, listener))
		abort();
	extra.evhttp_set_gencb(endpoint->http, on_request, endpoint);
	extra.evhttp_set_timeout(endpoint->http, PATIENCE_SECONDS);
	extra.evhttp_set_allowed_methods(endpoint->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
	extra.evhttp_set_max_headers_size(endpoint->http, REQUEST_SIZE_LIMIT);
	extra.evhttp_set_max_body_size(endpoint->http, 0);
	*out = endpoint;
	return 0;
}

void metrics_endpoint_close(struct metrics_endpoint *endpoint)
{
	if (endpoint)
		extra.evhttp_free(endpoint->http);
	free(endpoint);
}
