/* The agent's side of the control socket. */
#pragma once

#include "daemon/connection.h"

/* Sets the registry's `on_end`. A request to retire ends the loop. */
int server_open(struct event_base *loop, struct registry *registry,
		const struct server_options *options, struct server **out, struct error *err);
/* Leaves the sandboxes of its connections running. */
void server_close(struct server *server);

bool server_is_idle(const struct server *server);
