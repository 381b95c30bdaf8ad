/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the socket, address and packet programs share. */
#pragma once

#include "job.h"

#define IPPROTO_ICMP 1
#define IPPROTO_TCP 6
#define IPPROTO_UDP 17
#define IPPROTO_ICMPV6 58
#define IPPROTO_MPTCP 262

/* On every socket that a sandbox made, or used, or accepted. */
struct tag {
	__u64 cgroup;
	/* It has been connected to somewhere that no rule allows, so each packet is judged. */
	__u32 watched;
	__u32 borrowed; /* an outsider made it */
};

struct {
	__uint(type, BPF_MAP_TYPE_SK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC | BPF_F_CLONE);
	__type(key, int);
	__type(value, struct tag);
} tags SEC(".maps") __weak;

/* Whose socket is at the other end, where that is on this host's loopback. */
enum owner {
	OWNER_OTHER,
	OWNER_SELF,
	OWNER_NOBODY,
};

struct flow {
	struct endpoint local, peer;
	__u32 owner; /* enum owner */
	__u32 action;
};

/* Each returns 0 or the errno. */
int judge_outbound(__u64 cgroup, const struct flow *flow);
int judge_inbound(__u64 cgroup, const struct flow *flow);
/* Records and denies a flow for a built-in reason. */
int refuse_flow(__u64 cgroup, const struct flow *flow, __u32 rule, __u32 flags);
/* Whether a rule allows the flow's peer. Records nothing. */
int rule_allows(__u64 cgroup, const struct flow *flow);

INLINE void endpoint_set_ipv4(struct endpoint *endpoint, __u32 address)
{
	endpoint->address[0] = endpoint->address[1] = 0;
	endpoint->address[2] = NETWORK32(0xffff);
	endpoint->address[3] = address;
}

INLINE __u8 key_protocol(__u32 protocol)
{
	return protocol == IPPROTO_ICMPV6 ? KEY_ICMP : protocol;
}

INLINE bool socket_is_own(void *socket, __u64 cgroup)
{
	struct tag *tag = bpf_sk_storage_get(&tags, socket, NULL, 0);

	return tag && tag->cgroup == cgroup && !tag->borrowed;
}

/* The owner of the socket that a packet from `from` to `to` would reach. */
INLINE enum owner owner_at(void *context, __u64 cgroup, const struct endpoint *from,
			   const struct endpoint *to)
{
	struct bpf_sock_tuple tuple = {};
	struct bpf_sock *socket;
	__u32 size = sizeof(tuple.ipv6);
	bool own;

	if (endpoint_is_ipv4(to)) {
		tuple.ipv4.saddr = from->address[3];
		tuple.ipv4.daddr = to->address[3];
		tuple.ipv4.sport = from->port;
		tuple.ipv4.dport = to->port;
		size = sizeof(tuple.ipv4);
	} else {
		__builtin_memcpy(tuple.ipv6.saddr, from->address, sizeof(from->address));
		__builtin_memcpy(tuple.ipv6.daddr, to->address, sizeof(to->address));
		tuple.ipv6.sport = from->port;
		tuple.ipv6.dport = to->port;
	}
	if (to->protocol == KEY_TCP)
		socket = bpf_sk_lookup_tcp(context, &tuple, size, BPF_F_CURRENT_NETNS, 0);
	else if (to->protocol == KEY_UDP)
		socket = bpf_sk_lookup_udp(context, &tuple, size, BPF_F_CURRENT_NETNS, 0);
	else
		return OWNER_OTHER;
	if (!socket)
		return OWNER_NOBODY;
	own = socket_is_own(socket, cgroup);
	bpf_sk_release(socket);
	return own ? OWNER_SELF : OWNER_OTHER;
}
