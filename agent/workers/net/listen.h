/* The gate's sockets on a sandbox's loopback, to which the kernel steers its lookups. */
#pragma once

#include <netinet/in.h>

#include "workers/net/site.h"
#include "workers/net/wire.h"

struct listener;
struct connection;

/* Where a query came from. Give each to caller_reply() once. */
struct caller {
	struct listener *listener;
	struct connection *connection; /* NULL over UDP */
	struct sockaddr_in6 from;      /* or a sockaddr_in, whose port is in the same place */
	unsigned index;                /* GATE_INDEX() */
};

/* A query that is over the limit comes cut short, though still over it. */
typedef void query_handler(void *context, const struct caller *caller, const uint8_t *bytes,
			   size_t size);

/* `ports` holds those to try first, or zeroes, and gets those in use. */
int listener_open(const struct site *site, uint16_t ports[GATE_SOCKETS], query_handler *handler,
		  void *context, struct listener **out, struct error *err);
/* Every caller must have had its reply. */
void listener_close(struct listener *listener);

/* Frees the message. One with no bytes sends nothing, and ends a connection. */
void caller_reply(const struct caller *caller, struct message message);
