/* Blocking messages between the agent and a worker, each with at most one descriptor. */
#pragma once

#include "event/fields.h"
#include "workers.pb-c.h"

/* The descriptors that a worker inherits from the agent. */
enum {
	ORDERS_FD = 3,
	REQUESTS_FD,
	/*
	 * The log and net workers' socket to each other, or the export worker's to the agent
	 * (link.h).
	 */
	PEER_FD,
	/* For the log worker: the agent's lock, so that no new agent starts while it lives. */
	LOCK_FD,
};

/*
 * Sends a message, with `fd` unless it is -1. Here and below, ECONNRESET means the peer has gone.
 */
int channel_send(int channel, const ProtobufCMessage *message, int fd, struct error *err);
/* Returns the message, or NULL. A descriptor that came with it is closed if `fd` is NULL. */
void *channel_receive(int channel, const ProtobufCMessageDescriptor *type, size_t limit, int *fd,
		      struct error *err);
/* Receives a Reply, and fails if that is an error. `out` and `fd` may be NULL. */
int channel_await(int channel, Bailiff__Reply **out, int *fd, struct error *err);
/* Sends `reply`, or else `failure` if that is not NULL. */
int channel_reply(int channel, const Bailiff__Reply *reply, int fd, const struct error *failure);
