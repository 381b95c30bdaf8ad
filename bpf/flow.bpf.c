// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The verdicts on IP traffic, in both directions. */
#include "net.h"

struct caller {
	__u64 cgroup;
	struct endpoint peer;
	__u16 port;
	__u16 padding;
};

/* Who has sent a datagram to a port under network.listen, and so may be answered from it. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 8192);
	__type(key, struct caller);
	__type(value, struct ruling);
} callers SEC(".maps");

/* Rules on the first `size` bytes of `key`. */
INLINE void rule_key(struct job *job, const __u8 *key, __u32 size)
{
	job->start = PATH_LIMIT - size;
	bpf_probe_read_kernel(&job->text[MASKED(job->start, PATH_MASK)], MASKED(size, 31), key);
	job_match(job, true, false);
	job_rule(job, 0);
}

/* Makes the flow the event's target, and rules on reaching its peer. */
__noinline int rule_flow(struct job *job, const struct flow *flow)
{
	__u8 key[32] = {};

	if (!job || !flow)
		return 0;
	job->event.peer = flow->peer;
	job->event.local = flow->local;
	job->event.flags |= EVENT_ENDPOINT;
	/* A datagram is not a connection: only the first to each place is recorded. */
	if (flow->peer.protocol != KEY_TCP)
		job->record = AUDIT_FIRST;
	rule_key(job, key, endpoint_key(&flow->peer, key));
	return 0;
}

INLINE struct caller caller_of(__u64 cgroup, const struct flow *flow)
{
	return (struct caller){ .cgroup = cgroup, .peer = flow->peer, .port = flow->local.port };
}

__noinline int rule_allows(__u64 cgroup, const struct flow *flow)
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

__noinline int judge_outbound(__u64 cgroup, const struct flow *flow)
{
	struct job *job = flow ? job_begin(cgroup, flow->action) : NULL;

	if (!job)
		return job_missing(cgroup, ACTION_CONNECT) ? EPERM : 0;
	rule_flow(job, flow);
	if (flow->owner == OWNER_SELF) {
		job_set(job, RULE_OWN_SOCKET, RULING_ALLOW);
	} else if (job->ruling.rule == RULE_DEFAULT) {
		struct caller caller = caller_of(cgroup, flow);
		struct ruling *listen = bpf_map_lookup_elem(&callers, &caller);

		if (listen) {
			job->ruling = *listen;
		} else if (flow->owner == OWNER_NOBODY) {
			/* Programs poll like this until their own server is up. */
			job_set(job, RULE_NO_LISTENER, RULING_QUIET);
			return job_end(job) ? ECONNREFUSED : 0;
		}
	}
	return job_end(job) ? EPERM : 0;
}

__noinline int judge_inbound(__u64 cgroup, const struct flow *flow)
{
	struct job *job = flow ? job_begin(cgroup, ACTION_ACCEPT) : NULL;
	__u8 key[32] = { KEY_LISTEN };

	if (!job)
		return job_missing(cgroup, ACTION_ACCEPT) ? EPERM : 0;
	rule_flow(job, flow);
	/* An answer from somewhere that the sandbox may send to. */
	if (flow->peer.protocol == KEY_UDP && job_allowed(job))
		return job_drop(job);
	/* network.deny holds in both directions. */
	if (job_allowed(job) || job->ruling.rule == RULE_DEFAULT) {
		key[1] = flow->local.protocol;
		__builtin_memcpy(key + 2, &flow->local.port, 2);
		rule_key(job, key, 4);
	}
	if (flow->peer.protocol == KEY_UDP && job_allowed(job)) {
		struct caller caller = caller_of(cgroup, flow);

		bpf_map_update_elem(&callers, &caller,
				    &(struct ruling){ job->ruling.rule, RULING_ALLOW, 0 }, BPF_ANY);
	}
	return job_end(job) ? EPERM : 0;
}

__noinline int refuse_flow(__u64 cgroup, const struct flow *flow, __u32 rule, __u32 flags)
{
	struct job *job = flow ? job_begin(cgroup, flow->action) : NULL;

	if (!job)
		return job_missing(cgroup, ACTION_SEND);
	rule_flow(job, flow);
	job_set(job, rule, flags);
	return job_end(job);
}
