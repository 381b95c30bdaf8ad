// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* From a ruling to a verdict and an event. */
#include "bpf/core/job.h"
#include "bpf/core/path.h"
#include "bpf/core/path_cache.h"

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, RING_BYTES);
} events SEC(".maps");

/* Hashes of what is recorded on first use. One that is evicted is only recorded again. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 32768);
	__type(key, __u64);
	__type(value, __u8);
} seen SEC(".maps");

__noinline int job_init(struct job *job, __u64 cgroup, __u32 action)
{
	struct sandbox *sandbox = sandbox_find(cgroup);

	if (!job)
		return 0;
	job->event = (struct raw_event){ .cgroup = cgroup, .action = action };
	/* A reload changes the seed last, so the rest is never older than it. */
	job->seed = sandbox ? sandbox->seed : 0;
	order_reads();
	job->table = job->event.table = sandbox ? sandbox->table : 0;
	job->fingerprint = (struct fingerprint){ .sum = job->seed + ((__u64)action << 32) };
	job->cache.wanted = false;
	job->record = AUDIT_ALL;
	job->mute = 0;
	job->used = 0;
	job->start = PATH_LIMIT;
	job_set(job, RULE_CANNOT_JUDGE, 0);
	return 0;
}

__noinline int job_drop(struct job *job)
{
	__u64 key;

	if (!job)
		return 0;
	key = job->spill;
	if (key)
		bpf_map_delete_elem(&spills, &key);
	else
		job->busy = 0;
	return 0;
}

__noinline int job_put(struct job *job, __u32 part, __u64 address, __u32 size)
{
	char *room = job ? job_room(job) : NULL;

	if (room && bpf_probe_read_kernel(room, MASKED(size, PATH_MASK), (void *)address) == 0)
		job_fill(job, part, size & PATH_MASK);
	return 0;
}

__noinline int job_put_string(struct job *job, __u32 part, __u64 address)
{
	char *room = job ? job_room(job) : NULL;
	long size = room ? bpf_probe_read_kernel_str(room, PATH_ROOM, (void *)address) : 0;

	if (size > 0)
		job_fill(job, part, size - 1);
	return 0;
}

__noinline int job_put_text(struct job *job, __u32 part)
{
	if (!job)
		return 0;
	return job_put(job, part, address_of(job->text) + job->start, PATH_LIMIT - job->start);
}

/* Packets and I/O signals are judged on whichever task happens to be running. */
INLINE void put_actor(struct job *job)
{
	__u64 task = bpf_get_current_task();
	__u64 exe;

	if (job->event.action == ACTION_ACCEPT || !task_is_inside(task, job->event.cgroup))
		return;
	job->event.pid = PEEK(task_struct, task, tgid);
	job->event.ppid = PEEK(task_struct, task, real_parent, tgid);
	job->event.uid = PEEK(task_struct, task, real_cred, uid.val);
	if (job->event.parts[PART_EXE].size && !job->walk.fault)
		return;
	exe = POINTER(task_struct, task, mm, exe_file);
	path_walk(job, POINTER(file, exe, f_path.mnt), POINTER(file, exe, f_path.dentry));
	/*
	 * A task keeps its program when it changes its root or its mount namespace, as the child of
	 * `run` does. The path is then the one from the top of the mounts that it came from.
	 */
	if (job->walk.fault == RULE_PATH_UNREACHABLE && job->start < PATH_LIMIT)
		job->start--;
	job_put_text(job, PART_EXE);
}

/*
 * Once the ring is crowded, a sandbox may hold no more of it than is still free. So each that
 * floods it leaves half of the room for the rest. Races between CPUs only blur the estimate.
 */
INLINE bool has_share(struct sandbox *sandbox, __u32 size)
{
	__u64 waiting = bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA), read;

	if (waiting < RING_BYTES / 4)
		return true;
	read = bpf_ringbuf_query(&events, BPF_RB_CONS_POS);
	if (read >= sandbox->share.mark) {
		sandbox->share.earlier = read >= sandbox->share.end ? 0 : sandbox->share.later;
		sandbox->share.later = 0;
		sandbox->share.mark = sandbox->share.end;
	}
	if (waiting + sandbox->share.earlier + sandbox->share.later + size > RING_BYTES)
		return false;
	sandbox->share.later += size;
	sandbox->share.end = read + waiting + size;
	return true;
}

INLINE bool emit(struct sandbox *sandbox, struct raw_event *event, __u64 size)
{
	event->time = bpf_ktime_get_boot_ns();
	if ((sandbox->log_full && event->verdict == VERDICT_ALLOWED) || !has_share(sandbox, size) ||
	    bpf_ringbuf_output(&events, event, size, 0) < 0) {
		count_lost(sandbox);
		return false;
	}
	__sync_fetch_and_add(&sandbox->produced, 1);
	return true;
}

INLINE enum verdict verdict_of(const struct sandbox *sandbox, __u16 flags)
{
	if (flags & RULING_ALLOW)
		return VERDICT_ALLOWED;
	return sandbox->audit && !(flags & RULING_FIRM) ? VERDICT_WOULD_DENY : VERDICT_DENIED;
}

static __noinline void record(struct job *job, struct sandbox *sandbox)
{
	__u64 hash = job->fingerprint.sum, used;
	bool once = job->event.verdict == VERDICT_ALLOWED && job->record == AUDIT_FIRST &&
		    job->fingerprint.position <= FINGERPRINT_BYTES;
	__u8 yes = 1;

	if (once && bpf_map_lookup_elem(&seen, &hash))
		return;
	if (!job->event.parts[PART_TARGET].size && !(job->event.flags & EVENT_ENDPOINT))
		job_put_text(job, PART_TARGET);
	put_actor(job);
	job->event.rule = job->ruling.rule;
	if (job->ruling.flags & RULING_QUIET)
		job->event.flags |= EVENT_QUIET;
	used = MASKED(job->used, DATA_ROOM - 1);
	if (!emit(sandbox, &job->event, sizeof(job->event) + used)) {
		job->cache.wanted = false;
		if (sandbox->deny_on_loss)
			job->event.verdict = VERDICT_DENIED;
	} else if (once) {
		bpf_map_update_elem(&seen, &hash, &yes, BPF_ANY);
	}
}

__noinline int job_end(struct job *job)
{
	struct sandbox *sandbox = job ? sandbox_find(job->event.cgroup) : NULL;
	int denied = 1;

	if (sandbox) {
		enum verdict verdict = verdict_of(sandbox, job->ruling.flags);

		job->event.verdict = verdict;
		if (verdict == VERDICT_ALLOWED ? job->record != AUDIT_NONE
					       : verdict == VERDICT_DENIED || !job->mute)
			record(job, sandbox);
		denied = job->event.verdict == VERDICT_DENIED;
		if (job->cache.wanted)
			cache_add(job);
	}
	job_drop(job);
	return denied;
}

/* Firm, since what could not be judged may be one of the things that audit mode denies too. */
__noinline int job_missing(__u64 cgroup, __u32 action)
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
	struct job *job;

	if (!decision)
		return 1;
	job = job_begin(cgroup, decision->action);
	if (!job)
		return job_missing(cgroup, decision->action);
	job_set(job, decision->rule, decision->flags);
	__builtin_memcpy(job->event.numbers, decision->numbers, sizeof(decision->numbers));
	job->event.flags = decision->marks;
	job->record = AUDIT_FIRST;
	job->fingerprint.sum += decision->numbers[0];
	if (decision->name)
		job_put_string(job, PART_TARGET, decision->name);
	return job_end(job);
}
