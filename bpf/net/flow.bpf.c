// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The verdicts on IP traffic, in both directions. */
#include "bpf/net/net.h"

struct noted {
	__u64 cgroup;
	struct endpoint peer;
	__u16 port;
	__u16 note; /* enum note */
};

/* Each packet renews its note. Losing one can only turn an allow into a denial. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, struct noted);
	__type(value, __u8);
} notes SEC(".maps");

__noinline int note_exists(__u64 cgroup, const struct endpoint *peer, __u32 port, __u32 note)
{
	return peer && bpf_map_lookup_elem(&notes, &(struct noted){ cgroup, *peer, port, note });
}

__noinline int note_add(__u64 cgroup, const struct endpoint *peer, __u32 port, __u32 note)
{
	if (peer && !note_exists(cgroup, peer, port, note))
		bpf_map_update_elem(&notes, &(struct noted){ cgroup, *peer, port, note },
				    &(__u8){ 1 }, BPF_ANY);
	return 0;
}

__noinline int flow_of_socket(__u64 sock, struct flow *flow)
{
	struct sock_common *common = (void *)sock;

	if (!flow)
		return 0;
	flow->peer.protocol = flow->local.protocol = key_protocol(PEEK(sock, sock, sk_protocol));
	flow->peer.port = BPF_CORE_READ(common, skc_dport);
	flow->local.port = bpf_htons(BPF_CORE_READ(common, skc_num));
	if (BPF_CORE_READ(common, skc_family) == AF_INET) {
		endpoint_set_ipv4(&flow->peer, BPF_CORE_READ(common, skc_daddr));
		endpoint_set_ipv4(&flow->local, BPF_CORE_READ(common, skc_rcv_saddr));
	} else {
		bpf_core_read(flow->peer.address, sizeof(flow->peer.address),
			      &common->skc_v6_daddr);
		bpf_core_read(flow->local.address, sizeof(flow->local.address),
			      &common->skc_v6_rcv_saddr);
	}
	return 0;
}

INLINE bool is_audited(__u64 cgroup)
{
	struct sandbox *sandbox = sandbox_find(cgroup);

	return sandbox && sandbox->audit;
}

/* Rules on the first `size` bytes of `key`. */
INLINE void rule_key(struct job *job, const __u8 *key, __u32 size)
{
	job->start = PATH_LIMIT - size;
	bpf_probe_read_kernel(&job->text[MASKED(job->start, PATH_MASK)], MASKED(size, 31), key);
	job_match(job, true, false);
	job_rule(job, 0);
}

/* Rules on the peer under one of its names. The strongest ruling stays, and then the newest. */
__noinline int weigh_name(struct job *job, __u64 grant, __u32 slot)
{
	__u64 granted = peek_word(grant + offsetof(struct name_grant, granted));
	__u64 size = peek_word(grant + offsetof(struct name_grant, size)) % NAME_KEY_ROOM;
	int lead;

	if (!job)
		return 0;
	job->start = PATH_LIMIT - 3 - size;
	bpf_probe_read_kernel(&job->text[MASKED(job->start, PATH_MASK)],
			      MASKED(size, NAME_KEY_ROOM - 1),
			      (void *)(grant + offsetof(struct name_grant, key)));
	job->text[PATH_LIMIT - 3] = job->event.peer.protocol;
	__builtin_memcpy(&job->text[PATH_LIMIT - 2], &job->event.peer.port, 2);
	job_match(job, true, false);
	job_rule(job, 0);
	lead = ruling_rank(job->ruling) - ruling_rank(job->name.ruling);
	if (!job->name.grant || lead > 0 || (lead == 0 && granted > job->name.granted)) {
		job->name.grant = grant;
		job->name.granted = granted;
		job->name.ruling = job->ruling;
		job->name.slot = slot;
	}
	return 0;
}

/* Returns whether the slot is in use. */
__noinline int weigh_slot(struct job *job, __u32 slot)
{
	struct name_grant *grant =
		job ? grant_find(job->event.cgroup, &job->event.peer, slot) : NULL;

	if (grant && grant->expires > bpf_ktime_get_boot_ns())
		weigh_name(job, address_of(grant), slot);
	return grant != NULL;
}

__noinline int rule_address(struct job *job)
{
	__u8 key[32] = {};

	if (job)
		rule_key(job, key, endpoint_key(&job->event.peer, key));
	return 0;
}

/* Makes the flow the event's target, and rules on reaching its peer, by address and by name. */
__noinline int rule_flow(struct job *job, struct flow *flow)
{
	struct fingerprint before;
	__u64 grant;

	if (!job || !flow)
		return 0;
	job->event.peer = flow->peer;
	job->event.local = flow->local;
	job->event.flags |= EVENT_ENDPOINT;
	/* A datagram is not a connection: only the first to each place is recorded. */
	if (flow->peer.protocol != KEY_TCP)
		job->record = AUDIT_FIRST;
	if (flow->review)
		job->record = AUDIT_NONE;
	before = job->fingerprint;
	job->name.grant = 0;
	job->name.slot = GRANT_SLOTS;
	if (flow->name)
		weigh_name(job, flow->name, GRANT_SLOTS);
#pragma nounroll
	for (__u32 slot = 0; slot < GRANT_SLOTS && weigh_slot(job, slot);)
		slot++;
	job->fingerprint = before;
	rule_address(job);
	flow->slot = job->name.slot;
	grant = job->name.grant;
	if (!grant)
		return 0;
	job_put(job, PART_SECOND, grant + offsetof(struct name_grant, key),
		peek_word(grant + offsetof(struct name_grant, size)) % NAME_KEY_ROOM);
	job->ruling = ruling_of_both(job->ruling, job->name.ruling);
	return 0;
}

/* Rules on being reached at the flow's local port. */
__noinline int rule_listen(struct job *job, struct flow *flow)
{
	__u8 key[32] = { KEY_LISTEN };

	if (!job || !flow)
		return 0;
	key[1] = flow->local.protocol;
	__builtin_memcpy(key + 2, &flow->local.port, 2);
	rule_key(job, key, 4);
	return 0;
}

__noinline int rule_allows(__u64 cgroup, struct flow *flow)
{
	struct job *job = job_begin(cgroup, ACTION_CONNECT);
	int allowed;

	if (!job)
		return 0;
	rule_flow(job, flow);
	allowed = job_allowed(job);
	job_drop(job);
	return allowed;
}

__noinline int judge_outbound(__u64 cgroup, struct flow *flow)
{
	struct job *job = flow ? job_begin(cgroup, flow->action) : NULL;

	if (!job)
		return job_missing(cgroup, ACTION_CONNECT) ? EPERM : 0;
	rule_flow(job, flow);
	if (flow->owner == OWNER_SELF) {
		job_set(job, RULE_OWN_SOCKET, RULING_ALLOW);
	} else if (job->ruling.rule == RULE_DEFAULT &&
		   note_exists(cgroup, &flow->peer, flow->local.port, NOTE_CALLER)) {
		rule_listen(job, flow);
		/* The datagram that this answers was recorded, and one rule allows both. */
		if (!job_allowed(job) && is_audited(cgroup))
			return job_drop(job);
	} else if (job->ruling.rule == RULE_DEFAULT && flow->owner == OWNER_NOBODY) {
		/* Programs poll like this until their own server is up. */
		job_set(job, RULE_NO_LISTENER, RULING_QUIET);
		return job_end(job) ? ECONNREFUSED : 0;
	}
	if (flow->peer.protocol == KEY_UDP && !job_allowed(job) && is_audited(cgroup))
		note_add(cgroup, &flow->peer, flow->local.port, NOTE_AUDITED);
	return job_end(job) ? EPERM : 0;
}

__noinline int judge_inbound(__u64 cgroup, struct flow *flow)
{
	struct job *job = flow ? job_begin(cgroup, ACTION_ACCEPT) : NULL;
	bool datagram;

	if (!job)
		return job_missing(cgroup, ACTION_ACCEPT) ? EPERM : 0;
	rule_flow(job, flow);
	datagram = flow->peer.protocol == KEY_UDP;
	/* An answer from somewhere that the sandbox may send to. */
	if (datagram && flow->asked && job_allowed(job))
		return job_drop(job);
	if (datagram && is_audited(cgroup) &&
	    note_exists(cgroup, &flow->peer, flow->local.port, NOTE_AUDITED))
		return job_drop(job);
	/* network.deny holds in both directions. */
	if (job_allowed(job) || job->ruling.rule == RULE_DEFAULT)
		rule_listen(job, flow);
	if (job_end(job))
		return EPERM;
	/* A local sender that no socket stands for could be the sandbox, under any address. */
	if (datagram && flow->owner == OWNER_OTHER)
		note_add(cgroup, &flow->peer, flow->local.port, NOTE_CALLER);
	return 0;
}

__noinline int refuse_flow(__u64 cgroup, struct flow *flow, __u32 rule, __u32 flags)
{
	struct job *job = flow ? job_begin(cgroup, flow->action) : NULL;

	if (!job)
		return job_missing(cgroup, ACTION_SEND);
	rule_flow(job, flow);
	job_set(job, rule, flags);
	return job_end(job);
}
