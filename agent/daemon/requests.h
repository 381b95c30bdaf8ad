/* What the server and the handlers of its requests share. */
#pragma once

#include "control/control.h"
#include "daemon/server.h"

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

/* server.c. `err` is NULL unless the request failed. */
void connection_respond(struct connection *connection, Bailiff__Response *response,
			const struct error *err);

/* The answer has been given already, or will be when a sandbox has ended. */
#define LATER 1

/* Returns -1 with an error, 0 with the response filled in, or LATER. */
int request_handle(struct connection *connection, const Bailiff__Request *request,
		   Bailiff__Response *response, struct error *err);
