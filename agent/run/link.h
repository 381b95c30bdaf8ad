/* Sends the messages of schemas/launch.proto, with descriptors, over a SOCK_SEQPACKET socket. */
#pragma once

#include <sys/types.h>

#include "base/memory.h"
#include "launch.pb-c.h"

/* The descriptors that come with the order `start`. The standard streams are the first three. */
enum start_fd {
	START_CHANNEL = 3, /* the command's process reports there, and waits for a byte */
	START_COMMAND,
	START_TERMINAL, /* only if it has one */
	LINK_FD_LIMIT,
};

/* What came with a message. */
struct enclosed {
	int fds[LINK_FD_LIMIT];
	size_t count;
	pid_t sender; /* if the socket has SO_PASSCRED */
};

void enclosed_close(struct enclosed *enclosed);

/* Returns -1 with errno set. The caller must have SIGPIPE blocked, or accept it. */
int link_send(int link, const ProtobufCMessage *message, const int *fds, size_t count);
void link_send_error(int link, const struct error *err);
/* Returns NULL once the other end has closed. `enclosed` may be NULL. */
void *link_receive(int link, const ProtobufCMessageDescriptor *type, struct enclosed *enclosed);

/* Closes every descriptor but the standard streams and these, of which any may be -1. */
void close_all_but(const int *kept, size_t count);
