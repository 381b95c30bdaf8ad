/* The gate's sockets on a sandbox's loopback, to which the kernel steers its lookups. */
#pragma once

#include <netinet/in.h>

#include "workers/net/site.h"
#include "workers/net/wire.h"

struct listener;
struct connection;

/* Where a query came from. Each must be passed to caller_reply() exactly once. */
struct caller {
	struct listener *listener;
	struct connection *connection; /* NULL over UDP */
	struct sockaddr_in6 from;      /* or a sockaddr_in, whose port is in the same place */
	unsigned index;                /* GATE_INDEX() */
};

/* An oversized query arrives cut to one byte over the limit, so that it is still refused. */
typedef void query_handler(void *context, const struct caller *caller, const uint8_t *bytes,
			   size_t size);

/* `ports` holds the ports to try first, or zeroes, and receives the ones in use. */
int listener_open(const struct site *site, uint16_t ports[GATE_SOCKETS], query_handler *handler,
		  void *context, struct listener **out, struct error *err);
/* Every caller must have had its reply. */
void listener_close(struct listener *listener);

/* Sends and frees the message. An empty one sends nothing, and closes a TCP connection. */
void caller_reply(const struct caller *caller, struct message message);
