// SPDX-License-Identifier: MIT OR GPL-2.0-only
#include "bpf/core/trips.h"

#define SIGKILL 9
#define SIGSTOP 19

/* Its shape has no fields, so that every build shares it during an upgrade. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, (SANDBOX_LIMIT * TRIP_BITS));
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(key_size, sizeof(struct trip_key));
	__uint(value_size, sizeof(struct trip));
} trips SEC(".maps");

_Static_assert(__builtin_offsetof(struct operation, cause) +
			       __builtin_offsetof(struct trip, event) ==
		       __builtin_offsetof(struct operation, event),
	       "a trip is copied straight from its operation");

/* Wakes the agent, with the cgroup of a sandbox that has a new trip. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 64 << 10);
} trip_notices SEC(".maps");

struct alarm {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 64 << 10);
};

/* By cgroup. Each wakes a sandbox's first process, with THEN_KILL or THEN_FREEZE. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
	__uint(max_entries, SANDBOX_LIMIT);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, __u64);
	__array(values, struct alarm);
} alarms SEC(".maps");

/* Puts a trip in force, unless `audit` is set. Returns whether it is a new one. */
/*
 * Has the kernel forget what it remembers of the sandbox's operations. The step is random, since a
 * multiple of seed_under()'s would give one tool what was remembered for another.
 */
INLINE void reseed(struct sandbox *sandbox)
{
	__sync_fetch_and_add(&sandbox->seed,
			     (__u64)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32() | 1);
}

__noinline int trip_set(__u64 cgroup, __u32 then, __u32 audit)
{
	struct sandbox *sandbox = sandbox_find(cgroup);
	__u32 bit = TRIP_BIT(then % THEN_COUNT, audit), before;
	void *alarm;

	if (!sandbox)
		return false;
	before = __sync_fetch_and_or(&sandbox->trips, bit);
	if (!(bit & TRIPS_STOPPED))
		return !(before & bit);
	/* This empties its part of the cache of allowed opens, and op_trip() lets nothing new in.
	 */
	reseed(sandbox);
	alarm = before & TRIPS_STOPPED ? NULL : bpf_map_lookup_elem(&alarms, &cgroup);
	if (alarm)
		bpf_ringbuf_output(alarm, &then, sizeof(then), BPF_RB_FORCE_WAKEUP);
	return !(before & bit);
}

INLINE void announce(const struct trip_key *key)
{
	struct sandbox *sandbox = sandbox_find(key->cgroup);

	if (sandbox)
		__sync_fetch_and_or(&sandbox->trips,
				    TRIP_KEPT(TRIP_BIT(key->then % THEN_COUNT, key->audit)));
	bpf_ringbuf_output(&trip_notices, (void *)&key->cgroup, sizeof(key->cgroup), 0);
}

/* The start time tells the prober from a later process that has got its number. */
INLINE bool is_prober(const struct sandbox *sandbox)
{
	__u64 leader = POINTER(task_struct, bpf_get_current_task(), group_leader);

	return sandbox->prober && (__u32)PEEK(task_struct, leader, tgid) == sandbox->prober &&
	       PEEK(task_struct, leader, start_boottime) <= sandbox->probed_at;
}

INLINE bool uses_network(const struct operation *op)
{
	return op->event.action == ACTION_CONNECT || op->event.action == ACTION_SEND ||
	       op->event.action == ACTION_ACCEPT;
}

/*
 * A denial keeps its rule, and becomes firm so that a reload to audit mode undoes no trip. Returns
 * whether the sandbox is killed or frozen.
 */
INLINE bool obey_trips(struct operation *op, const struct sandbox *sandbox)
{
	__u32 tripped = *(volatile __u32 *)&sandbox->trips;

	if (tripped & TRIPS_STOPPED) {
		op->cache.wanted = false;
		if (op_allowed(op))
			op_set(op, RULE_TRIPPED, op->wires.tripped ? 0 : RULING_QUIET);
		op->ruling.flags |= RULING_FIRM;
	} else if (tripped & TRIPS_OFFLINE && uses_network(op) &&
		   op->ruling.rule != RULE_OWN_SOCKET) {
		if (op_allowed(op))
			op_set(op, RULE_OFFLINE, 0);
		op->ruling.flags |= RULING_FIRM;
	}
	return tripped & TRIPS_STOPPED;
}

/* A tool's on_deny is about every denial of a process that it binds, whichever policy's it is. */
__noinline int weigh_on_deny(struct operation *op, const struct sandbox *sandbox, __u32 place)
{
	struct tool *tool;
	__u32 bit, then;

	if (!op || !sandbox)
		return 0;
	bit = op_policy(op, place)->tool;
	tool = bit ? tool_find(sandbox, bit) : NULL;
	then = tool ? tool->on_deny : bit ? THEN_NOTHING : sandbox->on_deny;
	if (then > WIRE_THEN(op->cause.wire))
		op->cause = (struct trip_cause){ .wire = WIRE(then, 0), .tool = bit };
	return 0;
}

/* Sets `cause` to the strongest wire that the operation trips, if it trips any. */
INLINE void choose_cause(struct operation *op, const struct sandbox *sandbox)
{
	op->cause = op->wires.always;
	/* A built-in reason allows only what is the sandbox's own, which no rule is about. */
	if (op_allowed(op) && op->ruling.rule < RULE_FIRST)
		op->cause.wire = 0;
	if (op_allowed(op))
		return;
	/* Otherwise anyone who can send the sandbox a packet could kill it. */
	if (op->wires.passive || op->event.action == ACTION_ACCEPT) {
		op->cause.wire = 0;
		return;
	}
	if (op->wires.if_denied.wire > op->cause.wire)
		op->cause = op->wires.if_denied;
	if (op->ruling.flags & RULING_QUIET || op->ruling.rule == RULE_CANNOT_JUDGE)
		return;
#pragma nounroll
	EACH_POLICY (i, op)
		weigh_on_deny(op, sandbox, i);
}

__noinline int op_trip(struct operation *op)
{
	struct sandbox *sandbox = op ? sandbox_find(op->event.cgroup) : NULL;

	if (!sandbox || obey_trips(op, sandbox))
		return 0;
	choose_cause(op, sandbox);
	if (!op->cause.wire)
		return 0;
	if (op->event.action != ACTION_ACCEPT && is_prober(sandbox)) {
		op->cache.wanted = false;
		return 0;
	}
	op->wires.audit = sandbox->audit;
	op->wires.tripped = trip_set(sandbox->cgroup, WIRE_THEN(op->cause.wire), op->wires.audit);
	if (op->wires.tripped) {
		op->record = AUDIT_ALL;
		op->mute = 0;
	}
	obey_trips(op, sandbox);
	return 0;
}

/* Linux 6.1 copies a value from another map's, but not from a function's argument. */
INLINE struct operation *as_map_value(const struct operation *op)
{
	__u64 spill = op->spill;
	__u32 zero = 0;

	return spill ? bpf_map_lookup_elem(&spills, &spill)
		     : bpf_map_lookup_elem(&operations, &zero);
}

__noinline int op_keep_trip(struct operation *op)
{
	struct trip_key key;

	op = op ? as_map_value(op) : NULL;
	if (!op)
		return 0;
	key = (struct trip_key){ op->event.cgroup, WIRE_THEN(op->cause.wire), op->wires.audit };
	bpf_map_update_elem(&trips, &key, &op->cause, BPF_NOEXIST);
	announce(&key);
	return 0;
}

__noinline int halt_if_tripped(void)
{
	struct sandbox *sandbox = current_sandbox();

	if (sandbox && sandbox->trips & TRIPS_STOPPED)
		bpf_send_signal(sandbox->trips & TRIPS_KILLED ? SIGKILL : SIGSTOP);
	return 0;
}

/* The agent runs this for an entry that it has put in `trips`, or that another build has. */
SEC("syscall")
int apply_trip(struct trip_key *given)
{
	struct trip_key key = { given->cgroup, given->then, given->audit };

	if (!sandbox_find(key.cgroup))
		return 1;
	trip_set(key.cgroup, key.then, key.audit);
	announce(&key);
	return 0;
}

SEC("syscall")
int mark_prober(struct prober_call *call)
{
	struct sandbox *sandbox = sandbox_find(call->cgroup);

	if (!sandbox)
		return 1;
	/* What the prober used first is still new to the workload, whose use must be recorded. */
	if (!call->pid)
		reseed(sandbox);
	sandbox->prober = call->pid;
	sandbox->probed_at = bpf_ktime_get_boot_ns();
	return 0;
}
