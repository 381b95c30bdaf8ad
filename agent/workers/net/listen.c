#include "workers/net/listen.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <sys/queue.h>

/* How many queries one sandbox has served before the loop turns to other work. */
#define QUERY_BATCH 16
#define CONNECTION_LIMIT 32
#define UNREAD_LIMIT (256u << 10)
#define IDLE_SECONDS 10

struct connection {
	struct caller caller;
	struct bufferevent *stream; /* NULL once it is broken */
	size_t owed;                /* how many replies are outstanding */
	size_t surplus;             /* bytes of an oversized query that are still to come */
	bool ended;                 /* no more queries will come */
	LIST_ENTRY(connection) link;
};

struct door {
	struct listener *listener;
	struct event *readable;
};

struct listener {
	const struct site *site;
	query_handler *handler;
	void *context;
	struct door doors[GATE_SOCKETS];
	LIST_HEAD(, connection) connections;
	size_t connection_count;
};

static void connection_free(struct connection *connection)
{
	if (connection->stream)
		bufferevent_free(connection->stream);
	connection->caller.listener->connection_count--;
	LIST_REMOVE(connection, link);
	free(connection);
}

static void free_if_done(struct connection *connection)
{
	struct bufferevent *stream = connection->stream;

	if (!connection->owed &&
	    (!stream ||
	     (connection->ended && !evbuffer_get_length(bufferevent_get_output(stream)))))
		connection_free(connection);
}

static void reply_by_stream(struct connection *connection, struct message message)
{
	uint8_t length[2];

	if (connection->stream && (!message.bytes || evbuffer_get_length(bufferevent_get_output(
							     connection->stream)) > UNREAD_LIMIT))
		bufferevent_free(TAKE(connection->stream));
	if (connection->stream) {
		ldns_write_uint16(length, message.size);
		bufferevent_write(connection->stream, length, sizeof(length));
		bufferevent_write(connection->stream, message.bytes, message.size);
	}
	connection->owed--;
	free_if_done(connection);
}

void caller_reply(const struct caller *caller, struct message message)
{
	if (caller->connection)
		reply_by_stream(caller->connection, message);
	else if (message.bytes)
		sendto(event_get_fd(caller->listener->doors[caller->index].readable), message.bytes,
		       message.size, 0, (const void *)&caller->from, sizeof(caller->from));
	free(message.bytes);
}

/* Handles the connection's next query. Returns false if a whole one has not arrived yet. */
static bool take_query(struct connection *connection)
{
	struct listener *listener = connection->caller.listener;
	struct evbuffer *input = bufferevent_get_input(connection->stream);
	size_t skipped = evbuffer_get_length(input), size, taken;
	uint8_t bytes[2 + QUERY_SIZE_LIMIT + 1];

	skipped = skipped < connection->surplus ? skipped : connection->surplus;
	evbuffer_drain(input, skipped);
	connection->surplus -= skipped;
	if (evbuffer_copyout(input, bytes, 2) != 2)
		return false;
	size = ldns_read_uint16(bytes);
	taken = size > QUERY_SIZE_LIMIT ? QUERY_SIZE_LIMIT + 1 : size;
	if (evbuffer_get_length(input) < 2 + taken)
		return false;
	evbuffer_remove(input, bytes, 2 + taken);
	connection->surplus = size - taken;
	connection->owed++;
	listener->handler(listener->context, &connection->caller, bytes + 2, taken);
	return true;
}

static void on_stream_data(struct bufferevent *stream, void *context)
{
	struct connection *connection = context;

	(void)stream;
	/* Hold a reference, or an immediate reply could free the connection during this loop. */
	connection->owed++;
	while (connection->stream && take_query(connection))
		continue;
	connection->owed--;
	free_if_done(connection);
}

static void on_stream_sent(struct bufferevent *stream, void *context)
{
	(void)stream;
	free_if_done(context);
}

static void on_stream_event(struct bufferevent *stream, short what, void *context)
{
	struct connection *connection = context;

	(void)stream;
	connection->ended = true;
	if (what & (BEV_EVENT_ERROR | BEV_EVENT_WRITING))
		bufferevent_free(TAKE(connection->stream));
	free_if_done(connection);
}

static struct caller caller_at(struct door *door)
{
	return (struct caller){ .listener = door->listener, .index = door - door->listener->doors };
}

static void on_connection(evutil_socket_t fd, short what, void *context)
{
	const struct timeval idle = { .tv_sec = IDLE_SECONDS };
	struct caller caller = caller_at(context);
	struct listener *listener = caller.listener;
	socklen_t size = sizeof(caller.from);
	int accepted = accept4(fd, (void *)&caller.from, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct connection *connection;
	struct bufferevent *stream = NULL;

	(void)what;
	if (accepted >= 0 && listener->connection_count < CONNECTION_LIMIT)
		stream = bufferevent_socket_new(listener->site->loop, accepted,
						BEV_OPT_CLOSE_ON_FREE);
	if (!stream) {
		close_descriptor(&accepted);
		return;
	}
	connection = caller.connection = xcalloc(1, sizeof(*connection));
	*connection = (struct connection){ .caller = caller, .stream = stream };
	LIST_INSERT_HEAD(&listener->connections, connection, link);
	listener->connection_count++;
	bufferevent_setcb(stream, on_stream_data, on_stream_sent, on_stream_event, connection);
	bufferevent_set_timeouts(stream, &idle, &idle);
	bufferevent_set_max_single_read(stream, QUERY_BATCH * (2 + LDNS_HEADER_SIZE));
	bufferevent_enable(stream, EV_READ);
}

static void on_datagrams(evutil_socket_t fd, short what, void *context)
{
	struct caller caller = caller_at(context);
	uint8_t bytes[QUERY_SIZE_LIMIT + 1];

	(void)what;
	for (int i = 0; i < QUERY_BATCH; i++) {
		socklen_t from_size = sizeof(caller.from);
		ssize_t size =
			recvfrom(fd, bytes, sizeof(bytes), 0, (void *)&caller.from, &from_size);

		if (size < 0)
			return;
		caller.listener->handler(caller.listener->context, &caller, bytes, size);
	}
}

/* Binds to `*port`, or to any port if that is 0, and sets `*port` to the result. */
static int bind_loopback(int fd, bool ipv6, uint16_t *port)
{
	struct sockaddr_in6 six = { AF_INET6, *port, .sin6_addr = IN6ADDR_LOOPBACK_INIT };
	struct sockaddr_in four = { AF_INET, *port, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	struct sockaddr *address = ipv6 ? (void *)&six : (void *)&four;
	socklen_t size = ipv6 ? sizeof(six) : sizeof(four);

	if (bind(fd, address, size) < 0 || getsockname(fd, address, &size) < 0)
		return -1;
	*port = ipv6 ? six.sin6_port : four.sin_port;
	return 0;
}

static int open_door(struct door *door, bool tcp, bool ipv6, uint16_t *port)
{
	const struct site *site = door->listener->site;
	AUTO_CLOSE int fd = site_socket(site, ipv6 ? AF_INET6 : AF_INET,
					tcp ? SOCK_STREAM : SOCK_DGRAM, SOCKET_GATE);
	int yes = 1;

	/* A container's loopback may come up only after its gate. */
	if (fd < 0 || setsockopt(fd, SOL_IP, IP_FREEBIND, &yes, sizeof(yes)) < 0)
		return -1;
	if (bind_loopback(fd, ipv6, port) < 0) {
		*port = 0;
		if (bind_loopback(fd, ipv6, port) < 0)
			return -1;
	}
	if (tcp && listen(fd, CONNECTION_LIMIT) < 0)
		return -1;
	door->readable = event_new(site->loop, fd, EV_READ | EV_PERSIST,
				   tcp ? on_connection : on_datagrams, door);
	if (!door->readable)
		return -1;
	fd = -1;
	return event_add(door->readable, NULL);
}

int listener_open(const struct site *site, uint16_t ports[GATE_SOCKETS], query_handler *handler,
		  void *context, struct listener **out, struct error *err)
{
	struct listener *listener = xcalloc(1, sizeof(*listener));

	*listener = (struct listener){ .site = site, .handler = handler, .context = context };
	for (unsigned index = 0; index < GATE_SOCKETS; index++) {
		bool tcp = index >= GATE_INDEX(true, false), ipv6 = index != GATE_INDEX(tcp, false);

		listener->doors[index].listener = listener;
		if (open_door(&listener->doors[index], tcp, ipv6, &ports[index]) == 0)
			continue;
		ports[index] = 0;
		if (!ipv6 || errno != EAFNOSUPPORT) {
			error_set_errno(err, "cannot open the sandbox's name gate");
			listener_close(listener);
			return -1;
		}
	}
	*out = listener;
	return 0;
}

void listener_close(struct listener *listener)
{
	struct connection *connection = LIST_FIRST(&listener->connections), *next;

	for (; connection; connection = next) {
		next = LIST_NEXT(connection, link);
		connection_free(connection);
	}
	for (unsigned index = 0; index < GATE_SOCKETS; index++) {
		struct event *readable = listener->doors[index].readable;
		int fd = readable ? event_get_fd(readable) : -1;

		if (readable)
			event_free(readable);
		close_descriptor(&fd);
	}
	free(listener);
}
