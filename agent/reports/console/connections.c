#include "reports/console/connections.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/map.h"

#define CONNECTION_LIMIT 256
#define REQUEST_SIZE_LIMIT 16384
#define REQUEST_MS 5000
#define ACCEPTS_PER_TURN 16
#define SWEEP_US 100000

struct connection {
	struct bufferevent *socket; /* we hold a reference, since evhttp frees it unannounced */
	uint64_t deadline_ms;
	size_t received;
	bool admitted;
};

struct connections {
	struct map open; /* by socket, oldest first */
	struct evconnlistener *listener;
	struct event *sweeper, *resumer;
	unsigned accepted;
};

/* evhttp limits the headers, but goes on buffering whatever follows them. */
static void count_input(struct evbuffer *input, const struct evbuffer_cb_info *change,
			void *context)
{
	struct connection *connection = context;

	(void)input;
	connection->received += change->n_added;
	if (connection->received > 2 * REQUEST_SIZE_LIMIT) {
		shutdown(bufferevent_getfd(connection->socket), SHUT_RDWR);
		connection->deadline_ms = 0;
	}
}

/* bufferevent_free() clears the callbacks. */
static bool is_open(const struct connection *connection)
{
	bufferevent_event_cb on_event;

	bufferevent_getcb(connection->socket, NULL, NULL, &on_event, NULL);
	return on_event != NULL;
}

static void drop(struct connections *connections, struct connection *connection)
{
	int fd = bufferevent_getfd(connection->socket);

	if (is_open(connection))
		bufferevent_trigger_event(connection->socket, BEV_EVENT_EOF, 0);
	evbuffer_remove_cb(bufferevent_get_input(connection->socket), count_input, connection);
	/* libevent would close it only in a later turn of its loop, and accepts many in one. */
	bufferevent_setfd(connection->socket, -1);
	close(fd);
	bufferevent_decref(connection->socket);
	map_remove(&connections->open, connection);
}

static void sweep(evutil_socket_t unused, short what, void *context)
{
	struct connections *connections = context;
	uint64_t now = monotonic_ms();

	(void)unused, (void)what;
	for (struct connection *each = map_first(&connections->open), *next; each; each = next) {
		next = map_next(each);
		if (!is_open(each) || now > each->deadline_ms)
			drop(connections, each);
	}
}

static void make_room(struct connections *connections)
{
	struct connection *each;

	if (map_count(&connections->open) >= CONNECTION_LIMIT)
		sweep(-1, 0, connections);
	if (map_count(&connections->open) < CONNECTION_LIMIT)
		return;
	MAP_EACH (each, &connections->open)
		if (!each->admitted)
			break;
	drop(connections, each ? each : map_first(&connections->open));
}

static void resume(evutil_socket_t unused, short what, void *listener)
{
	(void)unused, (void)what;
	evconnlistener_enable(listener);
}

/* libevent accepts all that wait, so a burst would push a request out before it was read. */
static void take_turns(struct connections *connections)
{
	if (++connections->accepted % ACCEPTS_PER_TURN)
		return;
	evconnlistener_disable(connections->listener);
	event_add(connections->resumer, &(struct timeval){ 0 });
}

static struct bufferevent *on_accept(struct event_base *loop, void *context)
{
	struct connections *connections = context;
	struct bufferevent *socket = bufferevent_socket_new(loop, -1, BEV_OPT_CLOSE_ON_FREE);
	uintptr_t key = (uintptr_t)socket;
	struct connection *connection;

	take_turns(connections);
	make_room(connections);
	connection = map_add(&connections->open, &key, sizeof(key), sizeof(*connection));
	connection->socket = socket;
	connection->deadline_ms = monotonic_ms() + REQUEST_MS;
	if (!socket || !evbuffer_add_cb(bufferevent_get_input(socket), count_input, connection))
		abort();
	bufferevent_incref(socket);
	return socket;
}

struct connections *connections_new(struct event_base *loop, struct evhttp *http,
				    struct evhttp_bound_socket *bound)
{
	struct connections *connections = xcalloc(1, sizeof(*connections));

	connections->sweeper = event_new(loop, -1, EV_PERSIST, sweep, connections);
	connections->listener = evhttp_bound_socket_get_listener(bound);
	connections->resumer = evtimer_new(loop, resume, connections->listener);
	if (!connections->sweeper || !connections->resumer ||
	    event_add(connections->sweeper, &(struct timeval){ .tv_usec = SWEEP_US }) < 0)
		abort();
	evhttp_set_bevcb(http, on_accept, connections);
	evhttp_set_max_headers_size(http, REQUEST_SIZE_LIMIT);
	evhttp_set_max_body_size(http, 0);
	return connections;
}

void connections_admit(struct connections *connections, struct evhttp_request *request,
		       unsigned seconds)
{
	struct bufferevent *socket = request_socket(request);
	uintptr_t key = (uintptr_t)socket;
	struct connection *connection = map_find(&connections->open, &key, sizeof(key));

	/* evhttp ends the whole process if it reads more while an answer is being made. */
	bufferevent_disable(socket, EV_READ);
	connection->admitted = true;
	connection->deadline_ms = seconds ? monotonic_ms() + seconds * 1000ULL : UINT64_MAX;
}
