/* The control socket: its connections, and the framing of what they send. */
#include "daemon/server.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <string.h>
#include <sys/un.h>

#include "base/clock.h"
#include "daemon/ending.h"
#include "daemon/listing.h"
#include "daemon/probes.h"
#include "daemon/requests.h"

#define STEP_MAX_US 100000

static void on_end(void *context, const struct entry *entry, const struct error *trouble)
{
	struct server *server = context;
	struct connection *connection;

	LIST_FOREACH (connection, &server->connections, link) {
		Bailiff__Response response = BAILIFF__RESPONSE__INIT;

		if (connection->owned == entry)
			connection->owned = NULL;
		if (connection->awaited == entry) {
			connection->awaited = NULL;
			connection_respond(connection, &response, trouble);
		}
	}
}

static void on_step(evutil_socket_t fd, short what, void *context)
{
	struct server *server = context;

	(void)fd, (void)what;
	server->step_due = true;
}

static void step(struct server *server)
{
	struct timeval pause = { .tv_usec = server->step_us };

	server->step_due = false;
	registry_step(server->registry);
	if (!server->registry->ending)
		return;
	evtimer_add(server->step, &pause);
	if (server->step_us < STEP_MAX_US)
		server->step_us *= 2;
}

static void connection_free(struct connection *connection)
{
	LIST_REMOVE(connection, link);
	bufferevent_free(connection->stream);
	request_free_auto(&connection->queued);
	free(connection);
}

/* Ends the connection's sandbox, so that none outlives its `run`, however that exits. */
static void on_hangup(struct bufferevent *stream, short what, void *context)
{
	struct connection *connection = context;

	(void)stream, (void)what;
	if (connection->owned) {
		connection->owned->owner_done = true;
		sandbox_end(connection->owned, "abandoned", -1);
		server_step(connection->server);
	}
	if (connection->queued)
		connection->hung_up = true;
	else
		connection_free(connection);
}

static void answer(struct connection *connection, const Bailiff__Request *request)
{
	Bailiff__Response response = BAILIFF__RESPONSE__INIT;
	struct error err;
	int result = request_handle(connection, request, &response, &err);

	if (result != LATER)
		connection_respond(connection, &response, result < 0 ? &err : NULL);
}

static void on_readable(struct bufferevent *stream, void *context)
{
	struct connection *connection = context;
	struct evbuffer *input = bufferevent_get_input(stream);

	while (evbuffer_get_length(input) >= CONTROL_HEADER_SIZE) {
		AUTO(request_free_auto) Bailiff__Request *request = NULL;
		struct error err;
		size_t size;
		int result;

		/* A command sends no request before the last one is answered. */
		if (connection->awaited || connection->queued || connection->listing ||
		    control_size(evbuffer_pullup(input, CONTROL_HEADER_SIZE), &size, &err) < 0) {
			on_hangup(stream, 0, connection);
			return;
		}
		if (evbuffer_get_length(input) < CONTROL_HEADER_SIZE + size)
			return;
		result = control_parse_request(evbuffer_pullup(input, CONTROL_HEADER_SIZE + size) +
						       CONTROL_HEADER_SIZE,
					       size, &request, &err);
		evbuffer_drain(input, CONTROL_HEADER_SIZE + size);
		if (result < 0) {
			connection_respond(connection, &(Bailiff__Response)BAILIFF__RESPONSE__INIT,
					   &err);
		} else if (request_is_quick(request)) {
			answer(connection, request);
		} else {
			connection->queued = TAKE(request);
			connection->queued_ms = monotonic_ms();
			STAILQ_INSERT_TAIL(&connection->server->queue, connection, in_queue);
		}
	}
}

static bool awaits_probe(const struct connection *connection)
{
	return connection->queued->kind_case == BAILIFF__REQUEST__KIND_START && connection->owned &&
	       !connection->owned->cause &&
	       probes_under_way(connection->server->registry, connection->queued->start) &&
	       monotonic_ms() - connection->queued_ms < PROBE_PATIENCE_MS;
}

static struct connection *next_in_queue(const struct server *server)
{
	struct connection *connection = STAILQ_FIRST(&server->queue);

	while (connection && awaits_probe(connection))
		connection = STAILQ_NEXT(connection, in_queue);
	return connection;
}

static void answer_queued(struct connection *connection)
{
	Bailiff__Request *request = connection->queued;

	STAILQ_REMOVE(&connection->server->queue, connection, connection, in_queue);
	/* A command that was interrupted while it waited, such as `detach`, must not take effect.
	 */
	if (!connection->hung_up)
		answer(connection, request);
	connection->queued = NULL;
	request_free_auto(&request);
	if (connection->hung_up)
		on_hangup(connection->stream, 0, connection);
}

bool server_work(struct server *server)
{
	bool any = server->step_due || server->list_due;
	struct connection *next;

	if (server->step_due)
		step(server);
	if (server->list_due)
		listing_from_log(server);
	next = next_in_queue(server);
	if (next)
		answer_queued(next);
	return any || next;
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *address,
		      int length, void *context)
{
	struct server *server = context;
	struct connection *connection;
	struct bufferevent *stream = NULL;
	struct ucred peer;
	socklen_t size = sizeof(peer);

	(void)listener, (void)address, (void)length;
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == 0)
		stream = bufferevent_socket_new(server->loop, fd, BEV_OPT_CLOSE_ON_FREE);
	if (!stream) {
		close(fd);
		return;
	}
	connection = xcalloc(1, sizeof(*connection));
	connection->server = server;
	connection->stream = stream;
	LIST_INSERT_HEAD(&server->connections, connection, link);
	bufferevent_setcb(stream, on_readable, NULL, on_hangup, connection);
	bufferevent_enable(stream, EV_READ);
}

int server_open(struct event_base *loop, struct registry *registry,
		const struct server_options *options, struct server **out, struct error *err)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX, .sun_path = CONTROL_SOCKET };
	AUTO_FREE struct server *server = xcalloc(1, sizeof(*server));

	*server = (struct server){ .loop = loop, .registry = registry, .options = *options };
	STAILQ_INIT(&server->queue);
	unlink(CONTROL_SOCKET);
	server->listener = evconnlistener_new_bind(
		loop, on_accept, server, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, SOMAXCONN,
		(struct sockaddr *)&address, sizeof(address));
	if (!server->listener)
		return fail_errno(err, "cannot listen on " CONTROL_SOCKET);
	server->step = evtimer_new(loop, on_step, server);
	registry->on_end = on_end;
	registry->context = server;
	*out = TAKE(server);
	return 0;
}

/*
 * Sends unsent answers without waiting. A `run` that missed its answer would start another agent.
 */
static void send_owed(struct connection *connection)
{
	struct evbuffer *output = bufferevent_get_output(connection->stream);
	size_t size = evbuffer_get_length(output);

	if (size)
		send(bufferevent_getfd(connection->stream), evbuffer_pullup(output, -1), size,
		     MSG_DONTWAIT | MSG_NOSIGNAL);
}

void server_close(struct server *server)
{
	unlink(CONTROL_SOCKET);
	evconnlistener_free(server->listener);
	while (!LIST_EMPTY(&server->connections)) {
		send_owed(LIST_FIRST(&server->connections));
		connection_free(LIST_FIRST(&server->connections));
	}
	probes_forget(server->registry);
	event_free(server->step);
	free(server);
}

bool server_is_idle(const struct server *server)
{
	return LIST_EMPTY(&server->connections) && !server->registry->count;
}
