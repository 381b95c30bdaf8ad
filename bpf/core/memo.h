/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Remembers opens and mappings that a rule allowed and that need no further record.
 *
 * The key is a hash of the path as it is spelt at this moment, under the sandbox's secret seed. No
 * entry rests on an object's address, so no rename, mount or reuse can make one stale, and a reload
 * changes the seed.
 */
#pragma once

#include "bpf/core/path.h"

#define MEMO_BUCKETS 16384
#define MEMO_WAYS 4
/* The sequence count of a dentry that has got its inode, and has not been moved since. */
#define UNMOVED 2

/* Words are read and written whole, so it needs no lock. */
struct memo_bucket {
	__u64 keys[MEMO_WAYS];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MEMO_BUCKETS);
	__type(key, __u32);
	__type(value, struct memo_bucket);
} memos SEC(".maps") __weak;

struct spelling {
	__u64 secret;
	__u64 key;       /* going in, the use; coming out, 0 if the path has none */
	__u64 trail;     /* as in a job's walk */
	__u64 sequences; /* the bits of its dentries' sequence counts */
};

/* `guarded` makes the file's identity a part of the key. */
int spell(struct spelling *spelling, __u64 vfsmount, __u64 dentry, __u32 guarded);
/* The same, with the trail. */
int spell_carefully(struct spelling *spelling, __u64 vfsmount, __u64 dentry, __u32 guarded);

INLINE struct memo_bucket *memo_bucket(__u64 key)
{
	__u32 index = key % MEMO_BUCKETS;

	return bpf_map_lookup_elem(&memos, &index);
}

INLINE bool memo_has(__u64 key)
{
	struct memo_bucket *bucket = memo_bucket(key);

	return key && bucket &&
	       (bucket->keys[0] == key || bucket->keys[1] == key || bucket->keys[2] == key ||
		bucket->keys[3] == key);
}

/*
 * For a path whose names may be changing, or a program that may sleep. The second reading lies
 * between two equal readings of each dentry's sequence count. `use` is 24 bits that tell a path's
 * uses apart.
 */
INLINE bool memo_recall_twice(const struct sandbox *sandbox, __u64 vfsmount, __u64 dentry,
			      __u32 use)
{
	struct spelling spelling = { .secret = sandbox->seed ^ sandbox->table, .key = use };
	__u64 trail;

	spell_carefully(&spelling, vfsmount, dentry, needs_guard(sandbox));
	if (!memo_has(spelling.key))
		return false;
	trail = spelling.trail;
	spelling.key = use;
	spell_carefully(&spelling, vfsmount, dentry, needs_guard(sandbox));
	return spelling.trail == trail && memo_has(spelling.key);
}

INLINE bool memo_recall(const struct sandbox *sandbox, __u64 vfsmount, __u64 dentry, __u32 use)
{
	struct spelling spelling = { .secret = sandbox->seed ^ sandbox->table, .key = use };

	spell(&spelling, vfsmount, dentry, needs_guard(sandbox));
	return memo_has(spelling.key) && (!(spelling.sequences & ~UNMOVED) ||
					  memo_recall_twice(sandbox, vfsmount, dentry, use));
}

/* For a job that has just ruled on this path. It is remembered once the job's record is made. */
INLINE void memo_offer(struct job *job, const struct sandbox *sandbox, __u64 vfsmount, __u64 dentry,
		       __u32 use)
{
	struct spelling spelling = { .secret = job->seed ^ job->table, .key = use };

	if (!job_allowed(job) || job->ruling.rule < RULE_FIRST || job->record == AUDIT_ALL ||
	    job->walk.process || job->event.flags & EVENT_MADE)
		return;
	spell_carefully(&spelling, vfsmount, dentry, needs_guard(sandbox));
	if (spelling.trail == job->walk.trail)
		job->memo = spelling.key;
}

INLINE void memo_keep(__u64 key)
{
	struct memo_bucket *bucket = memo_bucket(key);

	if (!bucket)
		return;
#pragma unroll
	for (int way = MEMO_WAYS - 1; way > 0; way--)
		bucket->keys[way] = bucket->keys[way - 1];
	bucket->keys[0] = key;
}
