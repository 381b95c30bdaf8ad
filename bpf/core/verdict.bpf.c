// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* From a ruling to a verdict and an event. */
#include "bpf/core/operation.h"
#include "bpf/core/path.h"
#include "bpf/core/path_cache.h"
#include "bpf/core/trips.h"

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, RING_BYTES);
} events SEC(".maps");

/*
 * The log worker lets allowed events gather for a while. Anything in here has it read them now. The
 * size is that of the largest page.
 */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 64 << 10);
} doorbell SEC(".maps");

/*
 * The fingerprints of operations that are recorded only on first use. If one is evicted, the
 * operation is merely recorded again.
 */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 32768);
	__type(key, __u64);
	__type(value, __u8);
} seen SEC(".maps");

__noinline int op_init(struct operation *op, __u64 cgroup, __u32 action)
{
	struct sandbox *sandbox = sandbox_find(cgroup);

	if (!op)
		return 0;
	op->event = (struct raw_event){ .cgroup = cgroup, .action = action };
	/*
	 * A reload changes the seed last. Reading it first ensures that an answer from the old
	 * table is never remembered under the new seed.
	 */
	op->seed = sandbox ? sandbox->seed : 0;
	order_reads();
	op->policies[0].table = sandbox ? sandbox->table : 0;
	op->policies[0].otherwise.rule = 0;
	op->policy_count = 1;
	op->tools = 0;
	op->walk.numbered = false;
	order_reads();
	op->wires = (struct wires){ .armed = sandbox && sandbox->wired };
	op_reset_fingerprint(op);
	if (sandbox && sandbox->tools)
		op_bind(op, own_tools(cgroup));
	op->cache.wanted = false;
	op->record = AUDIT_ALL;
	op->mute = 0;
	op->used = 0;
	op->start = PATH_LIMIT;
	op_set(op, RULE_CANNOT_JUDGE, 0);
	return 0;
}

__noinline int op_bind(struct operation *op, __u32 mask)
{
	struct sandbox *sandbox = op ? sandbox_find(op->event.cgroup) : NULL;
	__u32 rest;

	if (!op || !sandbox)
		return 0;
	rest = mask & sandbox->tools;
	op->seed = seed_under(op->seed, (__u64)rest - op->tools);
	op_reset_fingerprint(op);
	op->tools = rest;
	op->policy_count = 1;
#pragma nounroll
	for (__u32 place = 1; place < POLICY_ROOM && rest; place++, rest &= rest - 1) {
		struct tool *tool = tool_find(sandbox, lowest_bit(rest));

		op->policies[place].tool = lowest_bit(rest);
		op->policies[place].table = tool ? tool->table : 0;
		op->policies[place].otherwise.rule = 0;
		op->policy_count++;
	}
	/* A socket gathers the tools of all who use it. With no table, nothing can be judged. */
	if (rest)
		op->policies[TOOL_DEPTH].table = 0;
	return 0;
}

__noinline int op_drop(struct operation *op)
{
	__u64 key;

	if (!op)
		return 0;
	key = op->spill;
	if (key)
		bpf_map_delete_elem(&spills, &key);
	else
		op->busy = 0;
	return 0;
}

__noinline int op_put(struct operation *op, __u32 part, __u64 address, __u32 size)
{
	char *room = op ? op_room(op) : NULL;

	if (room && bpf_probe_read_kernel(room, MASKED(size, PATH_MASK), (void *)address) == 0)
		op_fill(op, part, size & PATH_MASK);
	return 0;
}

__noinline int op_put_string(struct operation *op, __u32 part, __u64 address)
{
	char *room = op ? op_room(op) : NULL;
	long size = room ? bpf_probe_read_kernel_str(room, PATH_ROOM, (void *)address) : 0;

	if (size > 0)
		op_fill(op, part, size - 1);
	return 0;
}

__noinline int op_put_text(struct operation *op, __u32 part)
{
	if (!op)
		return 0;
	return op_put(op, part, address_of(op->text) + op->start, PATH_LIMIT - op->start);
}

/* Packets and I/O signals are judged on whichever task happens to be running. */
INLINE void put_actor(struct operation *op)
{
	__u64 task = bpf_get_current_task();
	__u64 exe;

	if (op->event.action == ACTION_ACCEPT || !task_is_inside(task, op->event.cgroup))
		return;
	op->event.pid = PEEK(task_struct, task, tgid);
	op->event.ppid = PEEK(task_struct, task, real_parent, tgid);
	op->event.uid = PEEK(task_struct, task, real_cred, uid.val);
	if (op->event.parts[PART_EXE].size && !op->walk.fault)
		return;
	exe = POINTER(task_struct, task, mm, exe_file);
	path_walk(op, POINTER(file, exe, f_path.mnt), POINTER(file, exe, f_path.dentry));
	/*
	 * A task keeps its program when it changes its root or its mount namespace, as the child of
	 * `run` does. The path is then the one from the top of the mounts that it came from.
	 */
	if (op->walk.fault == RULE_PATH_UNREACHABLE && op->start < PATH_LIMIT)
		op->start--;
	op_put_text(op, PART_EXE);
}

/*
 * Once the ring buffer is a quarter full, no sandbox may fill more than half of the room that the
 * others have left in it, so one that floods it cannot crowd the others out. A few floods in turn
 * would still halve that room to nothing. So the last quarter is kept back, and a sandbox may have
 * only a sixteenth of what is left there. Races between CPUs only make the estimate less exact.
 */
INLINE bool has_ring_room(struct sandbox *sandbox, __u32 size)
{
	__u64 waiting = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA), read, own;

	if (waiting < RING_BYTES / 4)
		return true;
	read = bpf_ringbuf_query(&events, BPF_RB_CONS_POS);
	if (read >= sandbox->ring_usage.mark) {
		sandbox->ring_usage.earlier =
			read >= sandbox->ring_usage.end ? 0 : sandbox->ring_usage.later;
		sandbox->ring_usage.later = 0;
		sandbox->ring_usage.mark = sandbox->ring_usage.end;
	}
	own = sandbox->ring_usage.earlier + sandbox->ring_usage.later + size;
	if (waiting + own > RING_BYTES / 4 * 3 && waiting + 16 * own > RING_BYTES)
		return false;
	sandbox->ring_usage.later += size;
	sandbox->ring_usage.end = read + waiting + size;
	return true;
}

INLINE void ring_if_urgent(struct raw_event *event)
{
	if ((event->verdict != VERDICT_ALLOWED ||
	     bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) >= RING_BYTES / 16) &&
	    !bpf_ringbuf_query(&doorbell, BPF_RB_AVAIL_DATA))
		bpf_ringbuf_output(&doorbell, &event->time, sizeof(event->time), 0);
}

INLINE bool emit(struct sandbox *sandbox, struct raw_event *event, __u64 size)
{
	event->time = bpf_ktime_get_boot_ns();
	if ((sandbox->log_full && event->verdict == VERDICT_ALLOWED) ||
	    !has_ring_room(sandbox, size) || bpf_ringbuf_output(&events, event, size, 0) < 0) {
		count_lost(sandbox);
		return false;
	}
	__sync_fetch_and_add(&sandbox->produced, 1);
	ring_if_urgent(event);
	return true;
}

INLINE enum verdict verdict_of(const struct sandbox *sandbox, __u16 flags)
{
	if (flags & RULING_ALLOW)
		return VERDICT_ALLOWED;
	return sandbox->audit && !(flags & RULING_FIRM) ? VERDICT_WOULD_DENY : VERDICT_DENIED;
}

static __noinline void record(struct operation *op, struct sandbox *sandbox)
{
	__u64 hash = op->fingerprint.sum, command, used;
	bool once = op->event.verdict == VERDICT_ALLOWED && op->record == AUDIT_FIRST &&
		    op->fingerprint.position <= FINGERPRINT_BYTES;
	struct bound_policy *ruler;
	__u8 yes = 1;

	/* A change is new to each command, whose result lists the files that it changed. */
	if (op->event.action >= ACTION_WRITE && op->event.action <= ACTION_FLAGS)
		hash += current_command(sandbox) * setup.keys.trail;
	if (once && bpf_map_lookup_elem(&seen, &hash))
		return;
	if (!op->event.parts[PART_TARGET].size && !(op->event.flags & EVENT_ENDPOINT))
		op_put_text(op, PART_TARGET);
	put_actor(op);
	op->event.rule = op->ruling.rule;
	if (op->ruling.flags & RULING_QUIET)
		op->event.flags |= EVENT_QUIET;
	command = op->event.pid ? current_command(sandbox) : 0;
	used = MASKED(op->used, DATA_ROOM - 1);
	ruler = op_policy(op, op->ruling.flags >> RULING_POLICY_SHIFT);
	op->event.table = ruler->table;
	if (op->tools) {
		op->event.flags |= EVENT_TOOLS;
		*(struct event_tools *)&op->data[used] =
			(struct event_tools){ op->tools, ruler->tool };
		used += sizeof(struct event_tools);
	}
	if (command) {
		op->event.flags |= EVENT_COMMAND;
		*(__u64 *)&op->data[used] = command;
		used += sizeof(command);
	}
	if (!emit(sandbox, &op->event, sizeof(op->event) + used)) {
		op->cache.wanted = false;
		if (sandbox->deny_on_loss)
			op->event.verdict = VERDICT_DENIED;
	} else if (once) {
		bpf_map_update_elem(&seen, &hash, &yes, BPF_ANY);
	}
}

__noinline int op_end(struct operation *op)
{
	struct sandbox *sandbox = op ? sandbox_find(op->event.cgroup) : NULL;
	int denied = 1;

	if (sandbox) {
		enum verdict verdict;

		if (sandbox->wired)
			op_trip(op);
		verdict = verdict_of(sandbox, op->ruling.flags);
		op->event.verdict = verdict;
		if (verdict == VERDICT_ALLOWED ? op->record != AUDIT_NONE
					       : verdict == VERDICT_DENIED || !op->mute)
			record(op, sandbox);
		if (op->wires.tripped)
			op_keep_trip(op);
		denied = op->event.verdict == VERDICT_DENIED;
		if (op->cache.wanted)
			cache_add(op);
	}
	op_drop(op);
	return denied;
}

/* It denies in audit mode too, since the operation may be one of those that audit mode denies. */
__noinline int deny_unjudged(__u64 cgroup, __u32 action)
{
	struct sandbox *sandbox = sandbox_find(cgroup);
	struct raw_event event = {
		.cgroup = cgroup,
		.action = action,
		.rule = RULE_CANNOT_JUDGE,
		.verdict = VERDICT_DENIED,
	};

	if (sandbox)
		emit(sandbox, &event, sizeof(event));
	return 1;
}

__noinline int decide(__u64 cgroup, const struct decision *decision)
{
	struct operation *op;

	if (!decision)
		return 1;
	op = op_begin(cgroup, decision->action);
	if (!op)
		return deny_unjudged(cgroup, decision->action);
	op_set(op, decision->rule, decision->flags);
	__builtin_memcpy(op->event.numbers, decision->numbers, sizeof(decision->numbers));
	op->event.flags = decision->marks;
	op->record = AUDIT_FIRST;
	op->fingerprint.sum += decision->numbers[0];
	if (decision->name)
		op_put_string(op, PART_TARGET, decision->name);
	return op_end(op);
}
