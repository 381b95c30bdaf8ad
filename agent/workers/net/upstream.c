#include "workers/net/upstream.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <sys/random.h>

#include "base/clock.h"

#define RETRY_MS 1000
/* Less than the five seconds that clients wait, so that they get an error and not a timeout. */
#define PATIENCE_MS 3000

/* An earlier resolver's socket stays open while a later one is tried: it may only be slow. */
struct attempt {
	struct upstream *upstream;
	struct event *readable;
	struct bufferevent *stream;
	bool failed;
};

struct upstream {
	const struct site *site;
	const struct resolvers *resolvers;
	const struct question *question;
	answer_handler *handler;
	void *context;

	uint16_t id;
	struct message query;
	struct event *timer;
	uint64_t deadline_ms;
	size_t turn;
	struct attempt attempts[RESOLVER_LIMIT];
};

static void close_attempt(struct attempt *attempt)
{
	if (attempt->readable) {
		int fd = event_get_fd(attempt->readable);

		event_free(TAKE(attempt->readable));
		close(fd);
	}
	if (attempt->stream)
		bufferevent_free(TAKE(attempt->stream));
}

void upstream_free(struct upstream *upstream)
{
	for (size_t i = 0; i < RESOLVER_LIMIT; i++)
		close_attempt(&upstream->attempts[i]);
	event_free(upstream->timer);
	free(upstream->query.bytes);
	free(upstream);
}

static void give_up_on(struct attempt *attempt)
{
	close_attempt(attempt);
	attempt->failed = true;
	event_active(attempt->upstream->timer, EV_TIMEOUT, 0);
}

static int connect_to(struct attempt *attempt, int type)
{
	const struct upstream *upstream = attempt->upstream;
	size_t index = attempt - upstream->attempts;
	const struct sockaddr *address = (const void *)&upstream->resolvers->addresses[index];
	AUTO_CLOSE int fd = site_socket(upstream->site, address->sa_family, type, SOCKET_UPSTREAM);

	if (fd < 0 ||
	    (connect(fd, address, upstream->resolvers->sizes[index]) < 0 && errno != EINPROGRESS))
		return -1;
	return TAKE_FD(fd);
}

static void ask_by_stream(struct attempt *attempt);

static void take(struct attempt *attempt, const uint8_t *bytes, size_t size)
{
	struct upstream *upstream = attempt->upstream;
	AUTO(answer_clear) struct answer answer = { 0 };

	/* A stray datagram must not end the wait for the true one. */
	if (!answer_parse(bytes, size, upstream->question, upstream->id, &answer)) {
		if (attempt->stream)
			give_up_on(attempt);
	} else if (answer.truncated && !attempt->stream) {
		ask_by_stream(attempt);
	} else if (answer.records) {
		upstream->handler(upstream->context, &answer);
	} else {
		give_up_on(attempt);
	}
}

static void on_stream_data(struct bufferevent *stream, void *context)
{
	struct evbuffer *input = bufferevent_get_input(stream);
	const uint8_t *bytes = evbuffer_pullup(input, 2);
	size_t size = bytes ? ldns_read_uint16(bytes) : 0;

	if (bytes && evbuffer_get_length(input) >= 2 + size)
		take(context, evbuffer_pullup(input, 2 + size) + 2, size);
}

static void on_stream_event(struct bufferevent *stream, short what, void *context)
{
	(void)stream, (void)what;
	give_up_on(context);
}

static void ask_by_stream(struct attempt *attempt)
{
	struct upstream *upstream = attempt->upstream;
	int fd = connect_to(attempt, SOCK_STREAM);
	uint8_t length[2];

	close_attempt(attempt);
	if (fd >= 0)
		attempt->stream =
			bufferevent_socket_new(upstream->site->loop, fd, BEV_OPT_CLOSE_ON_FREE);
	if (!attempt->stream) {
		close_descriptor(&fd);
		give_up_on(attempt);
		return;
	}
	upstream->deadline_ms += RETRY_MS;
	ldns_write_uint16(length, upstream->query.size);
	bufferevent_setcb(attempt->stream, on_stream_data, NULL, on_stream_event, attempt);
	bufferevent_write(attempt->stream, length, sizeof(length));
	bufferevent_write(attempt->stream, upstream->query.bytes, upstream->query.size);
	bufferevent_enable(attempt->stream, EV_READ);
}

static void on_datagram(evutil_socket_t fd, short what, void *context)
{
	static uint8_t bytes[MESSAGE_SIZE_LIMIT];
	ssize_t size = recv(fd, bytes, sizeof(bytes), 0);

	(void)what;
	if (size >= 0)
		take(context, bytes, size);
	else if (errno != EAGAIN)
		give_up_on(context);
}

static bool ask_by_datagram(struct attempt *attempt)
{
	struct upstream *upstream = attempt->upstream;

	if (!attempt->readable) {
		int fd = connect_to(attempt, SOCK_DGRAM);

		if (fd >= 0)
			attempt->readable = event_new(upstream->site->loop, fd,
						      EV_READ | EV_PERSIST, on_datagram, attempt);
		if (!attempt->readable) {
			close_descriptor(&fd);
			return false;
		}
		event_add(attempt->readable, NULL);
	}
	return send(event_get_fd(attempt->readable), upstream->query.bytes, upstream->query.size,
		    0) >= 0;
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
	struct upstream *upstream = context;
	uint64_t now = monotonic_ms();

	(void)fd, (void)what;
	for (size_t i = 0; i < upstream->resolvers->count && now < upstream->deadline_ms; i++) {
		struct attempt *attempt =
			&upstream->attempts[upstream->turn++ % upstream->resolvers->count];
		uint64_t left = upstream->deadline_ms - now;
		uint64_t wait = left < RETRY_MS ? left : RETRY_MS;

		if (!attempt->failed && (attempt->stream || ask_by_datagram(attempt))) {
			evtimer_add(upstream->timer,
				    (&(struct timeval){ wait / 1000, wait % 1000 * 1000 }));
			return;
		}
		close_attempt(attempt);
		attempt->failed = true;
	}
	upstream->handler(upstream->context, &(struct answer){ .code = LDNS_RCODE_SERVFAIL });
}

struct upstream *upstream_ask(const struct site *site, const struct resolvers *resolvers,
			      const struct question *question, answer_handler *handler,
			      void *context)
{
	struct upstream *upstream = xcalloc(1, sizeof(*upstream));

	*upstream = (struct upstream){
		.site = site,
		.resolvers = resolvers,
		.question = question,
		.handler = handler,
		.context = context,
		.timer = evtimer_new(site->loop, on_timer, upstream),
		.deadline_ms = monotonic_ms() + PATIENCE_MS,
	};
	if (!upstream->timer || getrandom(&upstream->id, sizeof(upstream->id), 0) < 0)
		abort();
	upstream->query = query_build(question, upstream->id);
	for (size_t i = 0; i < RESOLVER_LIMIT; i++)
		upstream->attempts[i].upstream = upstream;
	event_active(upstream->timer, EV_TIMEOUT, 0);
	return upstream;
}
