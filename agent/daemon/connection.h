/* What the server and the handlers of its requests share. */
#pragma once

#include <event2/event.h>

#include "control/control.h"
#include "daemon/registry.h"

struct server_options {
	const char *state_dir;
	bool on_demand;
	uint64_t member_disk_limit;
};

struct connection {
	struct server *server;
	struct bufferevent *stream;
	struct entry *owned;
	const struct entry *awaited; /* the last request is answered when this sandbox ends */
	Bailiff__Request *queued;    /* a request that waits for server_work(), or is in it */
	uint64_t queued_ms;          /* since when, on the monotonic clock */
	bool listing;                /* it waits for the list of sandboxes */
	bool hung_up;                /* while `queued` was set */
	LIST_ENTRY(connection) link;
	STAILQ_ENTRY(connection) in_queue;
};

struct server {
	struct event_base *loop;
	struct registry *registry;
	struct server_options options;
	struct evconnlistener *listener;
	struct event *step;
	long step_us;
	bool step_due, list_due;
	bool retiring; /* the agent is to exit, and serve nothing more */
	LIST_HEAD(, connection) connections;
	STAILQ_HEAD(, connection) queue;
};

/* `err` is NULL unless the request failed. */
void connection_respond(struct connection *connection, Bailiff__Response *response,
			const struct error *err);
/* Schedules registry_step(), which then repeats until no sandbox is ending. */
void server_step(struct server *server);
