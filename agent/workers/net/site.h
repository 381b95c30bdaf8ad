/* Where a sandbox's gate stands: its network namespace, and its mark on the gate's sockets. */
#pragma once

#include <event2/event.h>

#include "kernel/names.h"

struct site {
	struct event_base *loop;
	const struct name_maps *maps;
	uint64_t cgroup;
	int home, away; /* the agent's namespace, and the sandbox's or -1 if that is the same */
};

/* A new non-blocking socket in the sandbox's namespace, or -1 with errno set. */
int site_socket(const struct site *site, int family, int type, enum socket_role role);
