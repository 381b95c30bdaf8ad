// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * The backstop: packets of a sandbox's sockets, for what no call shows. An outbound packet is seen
 * after NAT, so only those that no rule has allowed already are judged by their address.
 */
#include "net.h"

#define PASS 1
#define DROP 0
#define LOOPBACK_INDEX 1
#define TCP_SYN 0x02
#define TCP_ACK 0x10

struct packet {
	struct endpoint from, to;
	__u8 opening; /* a TCP SYN */
	__u8 options; /* IPv4 options or IPv6 extension headers, which can name further addresses */
	__u8 padding[2];
};

/* Returns whether the headers could be read. */
__noinline int packet_read(struct __sk_buff *skb, struct packet *packet)
{
	union {
		__u8 bytes[40];
		__u16 halves[20];
		__u32 words[10];
	} header = {};
	__u32 size = 40, protocol;

	if (!packet || bpf_skb_load_bytes(skb, 0, &header, 20) < 0)
		return 0;
	if (header.bytes[0] >> 4 == 4) {
		size = (header.bytes[0] & 0xf) * 4;
		protocol = header.bytes[9];
		packet->options = size != 20;
		endpoint_set_ipv4(&packet->from, header.words[3]);
		endpoint_set_ipv4(&packet->to, header.words[4]);
	} else {
		if (bpf_skb_load_bytes(skb, 0, &header, 40) < 0)
			return 0;
		protocol = header.bytes[6];
		packet->options = protocol != IPPROTO_TCP && protocol != IPPROTO_UDP &&
				  protocol != IPPROTO_ICMPV6;
		__builtin_memcpy(packet->from.address, &header.words[2], 16);
		__builtin_memcpy(packet->to.address, &header.words[6], 16);
	}
	packet->from.protocol = packet->to.protocol = key_protocol(protocol);
	if (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP)
		return 1;
	if (bpf_skb_load_bytes(skb, size, &header, protocol == IPPROTO_TCP ? 14 : 4) < 0)
		return 0;
	packet->from.port = header.halves[0];
	packet->to.port = header.halves[1];
	packet->opening =
		protocol == IPPROTO_TCP && (header.bytes[13] & (TCP_SYN | TCP_ACK)) == TCP_SYN;
	return 1;
}

INLINE struct tag *tag_of(struct bpf_sock *socket)
{
	struct tag *tag = socket ? bpf_sk_storage_get(&tags, socket, NULL, 0) : NULL;

	/* A socket that outlives its sandbox is closing, or an outsider's now. */
	return tag && sandbox_find(tag->cgroup) ? tag : NULL;
}

INLINE struct bpf_sock *socket_of(struct __sk_buff *skb)
{
	struct bpf_sock *socket = skb->sk;

	return socket ? bpf_sk_fullsock(socket) : NULL;
}

SEC("cgroup_skb/egress")
int net_egress(struct __sk_buff *skb)
{
	struct tag *tag = tag_of(socket_of(skb));
	struct packet packet = {};
	struct flow flow = { .action = ACTION_SEND };

	if (!tag)
		return PASS;
	if (!packet_read(skb, &packet))
		return job_missing(tag->cgroup, ACTION_SEND) ? DROP : PASS;
	flow.local = packet.from;
	flow.peer = packet.to;
	if (packet.options)
		return refuse_flow(tag->cgroup, &flow, RULE_SOURCE_ROUTE, 0) ? DROP : PASS;
	if (flow.peer.protocol != KEY_ICMP && !tag->watched)
		return PASS;
	if (flow.peer.protocol == KEY_TCP && !packet.opening)
		return PASS;
	if (endpoint_is_loopback(&flow.peer))
		flow.owner = owner_at(skb, tag->cgroup, &flow.local, &flow.peer);
	/* The connection was recorded when it was asked for, and with no listener it is reset. */
	if (flow.peer.protocol == KEY_TCP && flow.owner != OWNER_OTHER)
		return PASS;
	return judge_outbound(tag->cgroup, &flow) ? DROP : PASS;
}

SEC("cgroup_skb/ingress")
int net_ingress(struct __sk_buff *skb)
{
	struct bpf_sock *socket = socket_of(skb);
	struct tag *tag = tag_of(socket);
	struct packet packet = {};
	struct flow flow = { .action = ACTION_ACCEPT };

	if (!tag || !socket || tag->borrowed)
		return PASS;
	/* Other TCP sockets, and ping sockets, get only answers. */
	if (socket->protocol == IPPROTO_TCP ? socket->state != BPF_TCP_LISTEN
					    : socket->protocol != IPPROTO_UDP)
		return PASS;
	if (!packet_read(skb, &packet))
		return job_missing(tag->cgroup, ACTION_ACCEPT) ? DROP : PASS;
	flow.local = packet.to;
	flow.peer = packet.from;
	if (packet.options)
		return refuse_flow(tag->cgroup, &flow, RULE_SOURCE_ROUTE, 0) ? DROP : PASS;
	if (flow.peer.protocol == KEY_TCP && !packet.opening)
		return PASS;
	if (skb->ifindex == LOOPBACK_INDEX &&
	    owner_at(skb, tag->cgroup, &flow.local, &flow.peer) == OWNER_SELF)
		return PASS;
	return judge_inbound(tag->cgroup, &flow) ? DROP : PASS;
}
