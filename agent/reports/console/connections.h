/*
 * Bounds what clients can hold: how many connections, for how long, and how many bytes. libevent's
 * HTTP has only a timeout between two bytes, which a trickle never meets.
 *
 * A connection carries one request. When there are too many, the oldest that has not shown the
 * token makes room, so strangers cannot keep anyone out by holding connections open.
 */
#pragma once

#include <event2/event.h>
#include <event2/http.h>

struct connections;

struct connections *connections_new(struct event_base *loop, struct evhttp *http,
				    struct evhttp_bound_socket *bound);

/* Notes that a request had the token. Its answer may take `seconds`, or with 0 any time. */
void connections_admit(struct connections *connections, struct evhttp_request *request,
		       unsigned seconds);

static inline struct bufferevent *request_socket(struct evhttp_request *request)
{
	return evhttp_connection_get_bufferevent(evhttp_request_get_connection(request));
}
