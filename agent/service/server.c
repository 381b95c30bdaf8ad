#include "service/server.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <signal.h>
#include <string.h>
#include <sys/un.h>

#include "audit/fields.h"
#include "base/build.h"
#include "base/resident.h"
#include "sandbox/selftest.h"
#include "service/attached.h"
#include "service/control.h"
#include "service/probe.h"
#include "service/table_cache.h"

#define STEP_MIN_US 1000
#define STEP_MAX_US 100000

struct connection {
	struct server *server;
	struct bufferevent *stream;
	pid_t peer;
	struct entry *owned;
	const struct entry *awaited; /* the answer to the last request comes when this ends */
	bool retiring;
	LIST_ENTRY(connection) link;
};

struct server {
	struct event_base *loop;
	struct registry *registry;
	struct server_options options;
	struct evconnlistener *listener;
	struct event *step;
	long step_us;
	bool has_worked; /* since it was last idle */
	LIST_HEAD(, connection) connections;
};

static void respond(struct connection *connection, Bailiff__Response *response,
		    const struct error *err)
{
	size_t size;
	AUTO_FREE uint8_t *bytes = NULL;

	if (err)
		response->error = (char *)err->text;
	bytes = control_pack(&response->base, &size);
	bufferevent_write(connection->stream, bytes, size);
}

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
			respond(connection, &response, trouble);
		}
	}
}

static void on_step(evutil_socket_t fd, short what, void *context)
{
	struct server *server = context;
	struct timeval pause = { .tv_usec = server->step_us };

	(void)fd, (void)what;
	registry_step(server->registry);
	if (server_is_idle(server) && TAKE_AS(server->has_worked, false))
		resident_trim_heap();
	if (!server->registry->ending)
		return;
	evtimer_add(server->step, &pause);
	if (server->step_us < STEP_MAX_US)
		server->step_us *= 2;
}

void server_step(struct server *server)
{
	server->step_us = STEP_MIN_US;
	event_active(server->step, EV_TIMEOUT, 0);
}

/* Each handler returns -1 with an error, 0 with the response filled in, or LATER. */
#define LATER 1

static int await_end(struct connection *connection, struct entry *entry, const char *cause,
		     int status)
{
	registry_end(connection->server->registry, entry, cause, status);
	connection->awaited = entry;
	server_step(connection->server);
	return LATER;
}

static void own(struct connection *connection, struct entry *entry)
{
	connection->owned = entry;
	entry->owned = true;
}

static int handle_create(struct connection *connection, const char *name,
			 Bailiff__Response *response, struct error *err)
{
	struct entry *entry;

	if (connection->owned)
		return fail(err, "this connection has a sandbox already");
	if (registry_create(connection->server->registry, name, NULL, &entry, err) < 0)
		return -1;
	own(connection, entry);
	response->sandbox_id = entry->id;
	response->cgroup = field_of(entry->path);
	return 0;
}

static int handle_start(struct connection *connection, Bailiff__StartRequest *request,
			Bailiff__Response *response, struct error *err)
{
	AUTO(tables_free_auto) struct tables *cached = NULL;
	Bailiff__StartRequest whole = *request;
	struct log_position position;

	if (!connection->owned)
		return fail(err, "the sandbox was ended before it started");
	if (request->table_id) {
		if (table_cache_borrow(connection->peer, request->table_fd, request->table_id,
				       &cached, err) < 0)
			return -1;
		whole.table = (ProtobufCBinaryData){ cached->count * sizeof(union cell),
						     (uint8_t *)cached->cells };
		memcpy(whole.settings.data + offsetof(struct sandbox, table), &cached->id,
		       sizeof(cached->id));
	}
	if (registry_start(connection->server->registry, connection->owned, &whole, &position,
			   err) < 0)
		return -1;
	response->segment = position.segment;
	response->offset = position.offset;
	return 0;
}

/* One that has ended meanwhile is no error: its record is whole, which is all that is left to ask.
 */
static int handle_claim(struct connection *connection, const char *id, struct error *err)
{
	struct entry *entry = registry_find(connection->server->registry, id);

	if (connection->owned || (entry && entry->owned && !entry->cause))
		return fail(err, "the sandbox %s has an owner", id);
	if (entry)
		own(connection, entry);
	return 0;
}

static int handle_kill(struct connection *connection, const char *name, Bailiff__Response *response)
{
	struct entry *entry = registry_find(connection->server->registry, name);

	response->missing = !entry;
	return entry ? await_end(connection, entry, "killed", 128 + SIGKILL) : 0;
}

static struct entry *find_live(struct registry *registry, const char *id, struct error *err)
{
	struct entry *entry = registry_find(registry, id);

	if (entry && entry->live && !entry->cause)
		return entry;
	error_set(err, 0, "the sandbox has ended");
	return NULL;
}

static int handle_reload(struct registry *registry, Bailiff__ReloadRequest *request,
			 struct error *err)
{
	struct entry *entry = find_live(registry, request->sandbox_id, err);

	return entry ? attached_reload(registry, entry, request->start, err) : -1;
}

static int handle_detach(struct connection *connection, const char *id, struct error *err)
{
	struct entry *entry = find_live(connection->server->registry, id, err);

	if (!entry)
		return -1;
	if (!entry->attached)
		return fail(err,
			    "%s belongs to a `bailiff run`, and is confined for life; "
			    "`bailiff kill` ends it",
			    entry->name);
	registry_lift(connection->server->registry, entry, "detached");
	return await_end(connection, entry, "detached", -1);
}

static int handle_describe(struct connection *connection, const char *name,
			   Bailiff__Response *response, struct error *err)
{
	const struct entry *entry = find_live(connection->server->registry, name, err);
	Bailiff__LiveSandbox described = BAILIFF__LIVE_SANDBOX__INIT, *list = &described;
	Bailiff__Response whole = *response;

	response->missing = !entry;
	if (!entry)
		return 0;
	described.start = (Bailiff__Event *)entry->live->start;
	whole.sandboxes = &list;
	whole.n_sandboxes = 1;
	respond(connection, &whole, NULL);
	return LATER;
}

/* Start records go without their policies, which can be megabytes each. */
static int handle_list(struct connection *connection, Bailiff__Response *response)
{
	struct registry *registry = connection->server->registry;
	struct row {
		Bailiff__LiveSandbox live;
		Bailiff__Event event;
		Bailiff__SandboxStart start;
		Bailiff__Totals totals;
	};
	AUTO_FREE struct row *rows = xcalloc(registry->count, sizeof(*rows));
	AUTO_FREE Bailiff__LiveSandbox **list = xcalloc(registry->count, sizeof(*list));
	struct entry *entry;

	TAILQ_FOREACH (entry, &registry->entries, in_order) {
		struct row *row = &rows[response->n_sandboxes];
		const struct live_sandbox *live = entry->live;

		if (!live)
			continue;
		*row = (struct row){ BAILIFF__LIVE_SANDBOX__INIT, *live->start, *live->start->start,
				     BAILIFF__TOTALS__INIT };
		row->start.policy.len = row->start.n_rules = row->start.n_held_open = 0;
		row->event.start = &row->start;
		row->totals = live->totals;
		row->live.start = &row->event;
		row->live.totals = &row->totals;
		list[response->n_sandboxes++] = &row->live;
	}
	response->sandboxes = list;
	respond(connection, response, NULL);
	return LATER;
}

static int handle(struct connection *connection, const Bailiff__Request *request,
		  Bailiff__Response *response, struct error *err)
{
	struct server *server = connection->server;

	switch (request->kind_case) {
	case BAILIFF__REQUEST__KIND_HELLO:
		response->build = (char *)build_id();
		response->state_dir = field_of(server->options.state_dir);
		response->pid = getpid();
		response->on_demand = server->options.on_demand;
		return 0;
	case BAILIFF__REQUEST__KIND_RETIRE:
		response->busy = !server->options.on_demand || server->registry->count;
		connection->retiring = !response->busy;
		return 0;
	case BAILIFF__REQUEST__KIND_CREATE:
		return handle_create(connection, request->create, response, err);
	case BAILIFF__REQUEST__KIND_START:
		return handle_start(connection, request->start, response, err);
	case BAILIFF__REQUEST__KIND_CLAIM:
		return handle_claim(connection, request->claim, err);
	case BAILIFF__REQUEST__KIND_FINISH:
		if (!connection->owned)
			return 0;
		return await_end(connection, connection->owned, request->finish->cause,
				 request->finish->status);
	case BAILIFF__REQUEST__KIND_KILL:
		return handle_kill(connection, request->kill, response);
	case BAILIFF__REQUEST__KIND_ATTACH:
		server_step(server);
		return attached_start(server->registry, request->attach, err);
	case BAILIFF__REQUEST__KIND_RELOAD:
		return handle_reload(server->registry, request->reload, err);
	case BAILIFF__REQUEST__KIND_DETACH:
		return handle_detach(connection, request->detach, err);
	case BAILIFF__REQUEST__KIND_LIST:
		return handle_list(connection, response);
	case BAILIFF__REQUEST__KIND_DESCRIBE:
		return handle_describe(connection, request->describe, response, err);
	case BAILIFF__REQUEST__KIND_PROBE:
		return probe_serve(server->registry, request->probe, response, err);
	case BAILIFF__REQUEST__KIND_SELFTEST:
		return selftest(server->registry->kernel, err);
	default:
		return fail(err, "the agent does not know this request");
	}
}

static void connection_free(struct connection *connection)
{
	LIST_REMOVE(connection, link);
	bufferevent_free(connection->stream);
	free(connection);
}

/* A sandbox goes with its `run`, however that ends. */
static void on_hangup(struct bufferevent *stream, short what, void *context)
{
	struct connection *connection = context;

	(void)stream, (void)what;
	if (connection->owned) {
		registry_end(connection->server->registry, connection->owned, "abandoned", -1);
		server_step(connection->server);
	}
	connection_free(connection);
}

static void on_readable(struct bufferevent *stream, void *context)
{
	struct connection *connection = context;
	struct evbuffer *input = bufferevent_get_input(stream);

	while (evbuffer_get_length(input) >= CONTROL_HEADER_SIZE) {
		AUTO(request_free_auto) Bailiff__Request *request = NULL;
		Bailiff__Response response = BAILIFF__RESPONSE__INIT;
		struct error err;
		size_t size;
		int result;

		if (connection->awaited ||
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
		if (result == 0)
			result = handle(connection, request, &response, &err);
		/* The connection's end is the answer, so that nobody else is served in between. */
		if (connection->retiring)
			event_base_loopbreak(connection->server->loop);
		else if (result != LATER)
			respond(connection, &response, result < 0 ? &err : NULL);
	}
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
	connection->peer = peer.pid;
	server->has_worked = true;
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
	unlink(CONTROL_SOCKET);
	server->listener = evconnlistener_new_bind(
		loop, on_accept, server, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, SOMAXCONN,
		(struct sockaddr *)&address, sizeof(address));
	if (!server->listener)
		return fail_errno(err, "cannot listen on " CONTROL_SOCKET);
	server->step = evtimer_new(loop, on_step, server);
	registry->on_end = on_end;
	registry->context = server;
	/* Loading the programs and the keys touches megabytes that serving does not. */
	resident_shed_start_up();
	*out = TAKE(server);
	return 0;
}

void server_close(struct server *server)
{
	unlink(CONTROL_SOCKET);
	evconnlistener_free(server->listener);
	while (!LIST_EMPTY(&server->connections))
		connection_free(LIST_FIRST(&server->connections));
	event_free(server->step);
	free(server);
}

bool server_is_idle(const struct server *server)
{
	return LIST_EMPTY(&server->connections) && !server->registry->count;
}
