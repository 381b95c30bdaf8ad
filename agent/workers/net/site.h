/* Identifies a sandbox's network, so that the agent can make sockets there for its gate. */
#pragma once

#include <event2/event.h>

#include "bpf/include/abi.h"

struct site {
	struct event_base *loop;
	uint64_t cgroup;
};

/* A new non-blocking socket in the sandbox's network namespace, or -1 with errno set. */
int site_socket(const struct site *site, int family, int type, enum socket_role role);
