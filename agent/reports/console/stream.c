#include "reports/console/stream.h"

#include <event2/bufferevent.h>

#include "base/clock.h"
#include "base/map.h"
#include "reports/console/connections.h"
#include "reports/console/reply.h"

#define CLIENT_LIMIT 64
#define PIECE_SIZE (64 << 10)
#define TURN_US 50000
#define HEALTH_EVERY_MS 2000
#define STALLED_SECONDS 30

struct client {
	struct streams *streams;
	struct evhttp_request *request;
	uint64_t number, health_due_ms;
};

struct streams {
	struct live *live;
	struct map clients; /* by request */
	struct event *turn;
};

static void feed(struct client *client)
{
	struct live *live = client->streams->live;
	struct evbuffer *piece = evhttp_request_get_output_buffer(client->request);

	if (evbuffer_get_length(bufferevent_get_output(request_socket(client->request))))
		return;
	if (monotonic_ms() >= client->health_due_ms) {
		live_read_health(live, piece);
		client->health_due_ms = monotonic_ms() + HEALTH_EVERY_MS;
	}
	live_read(live, &client->number, evbuffer_get_length(piece) + PIECE_SIZE, piece);
	evhttp_send_reply_chunk(client->request, piece);
}

static void on_turn(evutil_socket_t unused, short what, void *context)
{
	struct streams *streams = context;
	struct client *client;

	(void)unused, (void)what;
	MAP_EACH (client, &streams->clients)
		feed(client);
	if (!map_count(&streams->clients))
		event_del(streams->turn);
}

static void on_close(struct evhttp_connection *connection, void *context)
{
	struct client *client = context;

	(void)connection;
	/* A request that has lost its connection is ours to free. */
	if (!evhttp_request_get_connection(client->request))
		evhttp_request_free(client->request);
	map_remove(&client->streams->clients, client);
}

struct streams *streams_new(struct event_base *loop, struct live *live)
{
	struct streams *streams = xcalloc(1, sizeof(*streams));

	streams->live = live;
	streams->turn = event_new(loop, -1, EV_PERSIST, on_turn, streams);
	if (!streams->turn)
		abort();
	return streams;
}

void streams_add(struct streams *streams, struct evhttp_request *request, const char *after)
{
	uintptr_t key = (uintptr_t)request;
	struct client *client;

	if (map_count(&streams->clients) == CLIENT_LIMIT) {
		reply_error(request, HTTP_SERVUNAVAIL, "too many are watching; try again later");
		return;
	}
	reply_begin(request, "text/event-stream");
	/* nginx would otherwise gather the messages up. */
	reply_header(request, "X-Accel-Buffering", "no");
	evhttp_send_reply_start(request, HTTP_OK, NULL);
	if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD) {
		evhttp_send_reply_end(request);
		return;
	}
	client = map_add(&streams->clients, &key, sizeof(key), sizeof(*client));
	*client = (struct client){ streams, request, live_number(streams->live, after), 0 };
	evhttp_connection_set_closecb(evhttp_request_get_connection(request), on_close, client);
	bufferevent_set_timeouts(request_socket(request), NULL,
				 &(struct timeval){ .tv_sec = STALLED_SECONDS });
	/* To notice at once when the client leaves. */
	bufferevent_enable(request_socket(request), EV_READ);
	if (!event_pending(streams->turn, EV_TIMEOUT, NULL))
		event_add(streams->turn, &(struct timeval){ .tv_usec = TURN_US });
}
