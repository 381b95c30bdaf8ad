// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Connecting, sending and binding, by the address that the call names. These programs sit on the
 * root cgroup and follow the calling task, whoever made the socket.
 */
#include "net.h"

#define PROCEED 1

INLINE int fail_with(int error)
{
	if (!error)
		return PROCEED;
	bpf_set_retval(hook_errno(error));
	return 0;
}

/* The verifier allows a context's fields to be read only one by one, at fixed offsets. */
#define READ_ADDRESS(to, from)                                                                     \
	do {                                                                                       \
		(to)[0] = *(volatile __u32 *)&(from)[0];                                           \
		(to)[1] = *(volatile __u32 *)&(from)[1];                                           \
		(to)[2] = *(volatile __u32 *)&(from)[2];                                           \
		(to)[3] = *(volatile __u32 *)&(from)[3];                                           \
	} while (0)

INLINE void read_flow(struct bpf_sock_addr *call, bool ipv6, struct flow *flow)
{
	struct bpf_sock *socket = call->sk;

	flow->peer.protocol = flow->local.protocol = key_protocol(call->protocol);
	if (flow->peer.protocol != KEY_ICMP)
		flow->peer.port = *(volatile __u32 *)&call->user_port;
	flow->local.port = bpf_htons(*(volatile __u32 *)&socket->src_port);
	if (ipv6) {
		READ_ADDRESS(flow->peer.address, call->user_ip6);
		READ_ADDRESS(flow->local.address, socket->src_ip6);
	} else {
		endpoint_set_ipv4(&flow->peer, call->user_ip4);
		endpoint_set_ipv4(&flow->local, socket->src_ip4);
	}
}

/*
 * What 0.0.0.0 and :: reach depends on the socket's own address. Writing the answer back into the
 * call makes the address that is judged the one that is reached.
 */
INLINE void settle(struct bpf_sock_addr *call, bool ipv6, struct flow *flow)
{
	struct endpoint *peer = &flow->peer;

	if (!endpoint_is_unspecified(peer))
		return;
	if (endpoint_is_ipv4(&flow->local))
		endpoint_set_ipv4(peer, endpoint_is_ipv4(peer) ? flow->local.address[3] : 0);
	endpoint_settle(peer);
	if (ipv6) {
		*(volatile __u32 *)&call->user_ip6[2] = peer->address[2];
		*(volatile __u32 *)&call->user_ip6[3] = peer->address[3];
	} else {
		call->user_ip4 = peer->address[3];
	}
}

/* A socket with no address of its own will send from the loopback's first. */
INLINE void find_owner(struct bpf_sock_addr *call, __u64 cgroup, struct flow *flow)
{
	struct endpoint from = flow->local;

	if (!endpoint_is_loopback(&flow->peer))
		return;
	if (endpoint_is_unspecified(&from) && endpoint_is_ipv4(&flow->peer))
		endpoint_set_ipv4(&from, 0);
	endpoint_settle(&from);
	flow->owner = owner_at(call, cgroup, &from, &flow->peer);
}

INLINE int hook_send(struct bpf_sock_addr *call, bool ipv6, enum action action)
{
	struct sandbox *sandbox = current_sandbox();
	struct flow flow = { .action = action };
	struct tag borrowed = { .borrowed = 1 }, *tag;

	if (!sandbox)
		return PROCEED;
	read_flow(call, ipv6, &flow);
	/* A send that names no address goes where the socket is connected. */
	if (action == ACTION_SEND && !flow.peer.port)
		return PROCEED;
	settle(call, ipv6, &flow);
	borrowed.cgroup = sandbox->cgroup;
	tag = bpf_sk_storage_get(&tags, call->sk, &borrowed, BPF_SK_STORAGE_GET_F_CREATE);
	if (!tag || tag->cgroup != sandbox->cgroup)
		return fail_with(refuse_flow(sandbox->cgroup, &flow, RULE_CANNOT_JUDGE, 0) ? EPERM
											   : 0);
	if (flow.peer.protocol != KEY_TCP) {
		/* Connecting sends nothing, and resolvers do it just to sort addresses. */
		if (action == ACTION_CONNECT && !rule_allows(sandbox->cgroup, &flow))
			tag->watched = 1;
		if (tag->watched || flow.peer.protocol == KEY_ICMP)
			return PROCEED;
	}
	find_owner(call, sandbox->cgroup, &flow);
	/* The listener may be someone else's by the time that a SYN is sent again. */
	if (flow.peer.protocol == KEY_TCP)
		tag->watched = flow.owner == OWNER_SELF;
	return fail_with(judge_outbound(sandbox->cgroup, &flow));
}

SEC("cgroup/connect4")
int net_connect4(struct bpf_sock_addr *call)
{
	return hook_send(call, false, ACTION_CONNECT);
}

SEC("cgroup/connect6")
int net_connect6(struct bpf_sock_addr *call)
{
	return hook_send(call, true, ACTION_CONNECT);
}

SEC("cgroup/sendmsg4")
int net_send4(struct bpf_sock_addr *call)
{
	return hook_send(call, false, ACTION_SEND);
}

SEC("cgroup/sendmsg6")
int net_send6(struct bpf_sock_addr *call)
{
	return hook_send(call, true, ACTION_SEND);
}

/*
 * SO_REUSEADDR and SO_REUSEPORT would let a sandbox share an outsider's port, take its traffic,
 * and pass for the listener there. It gets what it would have got without them.
 */
INLINE int hook_bind(struct bpf_sock_addr *call, bool ipv6)
{
	struct sandbox *sandbox = current_sandbox();
	struct flow flow = { .action = ACTION_BIND };
	struct endpoint probe, nowhere = {};
	bool taken;

	if (!sandbox)
		return PROCEED;
	read_flow(call, ipv6, &flow);
	if (!flow.peer.port)
		return PROCEED;
	probe = flow.peer;
	endpoint_settle(&probe);
	taken = owner_at(call, sandbox->cgroup, &nowhere, &probe) == OWNER_OTHER;
	if (!taken && ipv6 && endpoint_is_unspecified(&flow.peer)) {
		endpoint_set_ipv4(&probe, NETWORK32(0x7f000001));
		taken = owner_at(call, sandbox->cgroup, &nowhere, &probe) == OWNER_OTHER;
	}
	if (taken && refuse_flow(sandbox->cgroup, &flow, RULE_SHARED_PORT, RULING_QUIET))
		return fail_with(EADDRINUSE);
	return PROCEED;
}

SEC("cgroup/bind4")
int net_bind4(struct bpf_sock_addr *call)
{
	return hook_bind(call, false);
}

SEC("cgroup/bind6")
int net_bind6(struct bpf_sock_addr *call)
{
	return hook_bind(call, true);
}
