/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the programs and the agent share about sockets and host names. */
#pragma once

#include "bpf/include/endpoint.h"

#define DNS_PORT 53
/* Names that one address can stand for at a time, in one sandbox. */
#define GRANT_SLOTS 32
#define GRANT_HOST_LIMIT (1u << 17)
#define NAME_KEY_ROOM 256

enum socket_role {
	SOCKET_PLAIN,
	SOCKET_CALLER,   /* a TCP socket that connected */
	SOCKET_CALLED,   /* a TCP listener, or a connection that it accepted */
	SOCKET_GATE,     /* the agent's, where it takes the sandbox's lookups */
	SOCKET_UPSTREAM, /* the agent's, where it asks a resolver for the sandbox */
};

/* A value of the `tags` map: on every IP socket that a sandbox made, or used, or accepted. */
struct tag {
	__u64 cgroup;
	struct endpoint peer; /* where it is connected, if a rule allowed that */
	/* For IPv4 and IPv6: the one that it addressed when last steered, and the gate's port. */
	struct endpoint resolvers[2];
	__u16 gate_ports[2];
	__u32 generation; /* of the sandbox, when its connection was last judged */
	__u8 role;        /* enum socket_role */
	__u8 watched;     /* it has named somewhere that no rule allows, so each packet is judged */
	__u8 asked;       /* it has named somewhere that a rule allows, and may be answered */
	__u8 cut;         /* its connection is from before this policy, which does not allow it */
};

_Static_assert(sizeof(struct tag) == 80, "tags are shared with the kernel");

#define GATE_SOCKETS 4
#define GATE_INDEX(tcp, ipv6) ((tcp)*2 + (ipv6))

/* A value of the `gates` map, whose key is the cgroup's id. Only the agent writes it. */
struct gate_ports {
	__u16 ports[GATE_SOCKETS]; /* on the loopback, in network order; 0 where there is none */
	__u64 lookups;             /* records that the agent owes the log, besides the kernel's */
};

/* A key of the `askers` map: the source of a lookup. */
struct asker_key {
	__u64 cgroup;
	__u16 port;  /* in network order */
	__u16 index; /* GATE_INDEX() */
	__u32 padding;
};

struct asker {
	__u32 pid, ppid, uid;
};

/* A key of the `grants` map. An address's slots are used from 0 up, with no holes. */
struct grant_key {
	__u64 cgroup;
	__u32 address[4];
	__u64 slot;
};

/* That the address stands for a name. What this opens is up to the table, at each connection. */
struct name_grant {
	__u64 granted, expires; /* CLOCK_BOOTTIME */
	__u64 size;
	__u8 key[NAME_KEY_ROOM]; /* a KEY_NAME key, up to its protocol */
};

_Static_assert(sizeof(struct name_grant) == 280, "grants are shared with the kernel");
