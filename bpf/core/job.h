/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * A job is the working memory of one decision: begin it, fill in its ruling, and end it, which
 * gives the verdict and records it.
 *
 * Whatever a loop carries lives here and not on the stack, where the verifier would follow each
 * value that it takes.
 */
#pragma once

#include "bpf/core/scope.h"

#define PATH_ROOM 4096
#define PATH_MASK (PATH_ROOM - 1)
#define DATA_ROOM (PART_COUNT * PATH_ROOM)

/* See path_cache.h. */
struct path_hash {
	__u64 sums[2];
};

/*
 * Tells whether an allowed operation has been recorded before. It is the hash of path_cache.h with
 * one sum, over single bytes. Pieces then differ by at most 256, so two given operations have the
 * same sum with probability at most 2^-56. Against all 32,768 that `seen` remembers, a first use
 * goes unrecorded with probability at most 2^-41. No verdict depends on it.
 */
struct fingerprint {
	__u64 sum;
	__u64 position; /* of the next byte's key */
};

struct job {
	__u64 busy;
	__u64 spill; /* its key in `spills`, or 0 for a CPU's own */

	__u64 table, seed;
	struct fingerprint fingerprint; /* of the action and all the text that was matched */
	struct {
		struct path_hash hash;
		__u32 index, wanted;
	} cache; /* the entry to add to the cache of allowed opens */
	struct ruling ruling;
	__u64 state;  /* where the last match ended */
	__u32 record; /* enum audit_files, should the operation be allowed */
	__u32 mute;   /* a would-deny was recorded already, earlier in this system call */
	__u32 used;   /* of `data` */

	struct {
		__u64 mount, mount_root, dentry, root_mount, root;
		__u64 process; /* the owner of a /proc/PID on the way, or 0 */
		__u64 trail;   /* a hash of the dentries on the way, and how often each has moved */
		__u32 fault;   /* enum reason, or 0 */
		__u16 foreign;
		__u16 caseless; /* a name on the way has other spellings */
	} walk;
	struct {
		__u64 mount, top, dentry, cursor, ancestor;
		__u32 access, directory, found, rising;
	} search;
	struct {
		__u64 mount, dentry, child, through;
		__u32 clear;
	} cover;
	struct {
		__u64 next;
		__u32 width, size;
	} args;
	struct {
		__u64 grant, granted; /* the one that speaks for the peer so far, or 0 */
		struct ruling ruling;
		__u64 slot;
	} name;
	struct {
		__u32 size, resolved; /* of the untidy path in `data`, and of its first part */
		__u32 name_end;       /* in `text` */
		__u32 ups;            /* each ".." that has yet to undo a name */
		__u32 beneath;
	} typed;
	struct {
		__u64 next, end;
		__u32 width;
		__u32 directory; /* the size of the program's path without its last name */
		__u32 compared, same, found;
	} variable;

	/* What is matched is text[start] up to text[PATH_LIMIT], exclusive. */
	__u32 start;
	__u32 standing; /* the ACCESS_MOVE class of a directory that is being moved */
	char text[PATH_ROOM];

	struct raw_event event;
	/* Each part is shorter than PATH_ROOM. The last room is slack for the verifier's sums. */
	char data[DATA_ROOM + PATH_ROOM];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct job);
} jobs SEC(".maps") __weak;

/* A program can be preempted, or sleep, with its CPU's job in hand. The next borrows one here. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 16384);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, __u64);
	__type(value, struct job);
} spills SEC(".maps") __weak;

int job_init(struct job *job, __u64 cgroup, __u32 action);
/* Returns whether the operation is denied. The job is gone afterwards. */
int job_end(struct job *job);
/* Ends a job that decided nothing. */
int job_drop(struct job *job);
/* For when no job can be had: records that, and returns whether the operation is denied. */
int job_missing(__u64 cgroup, __u32 action);

/* Adds the matched text, or other bytes of the kernel's, to the event. */
int job_put_text(struct job *job, __u32 part);
int job_put(struct job *job, __u32 part, __u64 address, __u32 size);
int job_put_string(struct job *job, __u32 part, __u64 address);

/* Runs the text through the path or the socket automaton, and sets `state`. */
int job_match(struct job *job, __u32 sockets, __u32 directory);
/* Sets `ruling` from `state`. */
int job_rule(struct job *job, __u32 access);
/* Whether the pin of `ruling` equals the event's digest. */
int job_pin_holds(struct job *job);

INLINE struct job *job_begin(__u64 cgroup, enum action action)
{
	__u32 zero = 0;
	struct job *job = bpf_map_lookup_elem(&jobs, &zero);
	__u64 key = 0;

	if (!job)
		return NULL;
	if (__sync_lock_test_and_set(&job->busy, 1)) {
		struct host *state = host_state();

		if (!state)
			return NULL;
		key = __sync_fetch_and_add(&state->spills, 1) + 1;
		if (bpf_map_update_elem(&spills, &key, job, BPF_NOEXIST) != 0)
			return NULL;
		job = bpf_map_lookup_elem(&spills, &key);
		if (!job)
			return NULL;
	}
	job->spill = key;
	job_init(job, cgroup, action);
	return job;
}

/* PATH_ROOM free bytes for one of the event's strings, which job_fill() then claims. */
INLINE char *job_room(struct job *job)
{
	return job->data + MASKED(job->used, DATA_ROOM - 1);
}

INLINE void job_fill(struct job *job, enum part part, __u32 size)
{
	__u64 index = MASKED(part, PART_COUNT - 1);

	job->event.parts[index].offset = job->used;
	job->event.parts[index].size = size;
	job->used += size;
}

INLINE void job_set(struct job *job, enum reason rule, __u16 flags)
{
	job->ruling = (struct ruling){ .rule = rule, .flags = flags };
}

INLINE bool job_allowed(const struct job *job)
{
	return job->ruling.flags & RULING_ALLOW;
}

INLINE bool job_firm(const struct job *job)
{
	return job->ruling.flags & RULING_FIRM;
}

INLINE void count_lost(struct sandbox *sandbox)
{
	struct host *state = host_state();

	__sync_fetch_and_add(&sandbox->produced, 1);
	__sync_fetch_and_add(&sandbox->lost, 1);
	if (state)
		__sync_fetch_and_add(&state->lost, 1);
}

/* A decision that needs no table. `flags` are a ruling's, and `marks` an event's. */
struct decision {
	__u16 action, rule, flags, marks;
	__u32 numbers[3];
	__u32 padding2;
	__u64 name; /* a string of the kernel's, for the target; or 0 */
};

/* Returns whether the operation is denied. */
int decide(__u64 cgroup, const struct decision *decision);

/* An operation that only a name under process.allow opens. Its first use is recorded. */
INLINE int decide_weakening(const struct sandbox *sandbox, enum weakening weakening)
{
	struct decision decision = { .action = ACTION_WEAKENING, .numbers = { weakening } };

	if (sandbox->weakenings & weakening) {
		decision.rule = RULE_WEAKENING;
		decision.flags = RULING_ALLOW;
	}
	return decide(sandbox->cgroup, &decision);
}

/* Whether it matters who made what the last match led to, or the directory that holds it. */
int job_is_noted(struct job *job);
int job_parent_is_noted(struct job *job, __u32 name_size);
