// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Runs a job's text through its sandbox's table. */
#include "bpf/core/path.h"
#include "bpf/include/decide.h"

struct cells {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__uint(map_flags, BPF_F_INNER_MAP | BPF_F_MMAPABLE);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(union cell));
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
	__uint(max_entries, 2 * SANDBOX_LIMIT); /* unused ones linger a while */
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, __u64);
	__array(values, struct cells);
} tables SEC(".maps");

static __always_inline const union cell *table_cell(void *table, __u32 index)
{
	return bpf_map_lookup_elem(table, &index);
}

/* 6.1 takes a key only from the stack or a map. */
INLINE void *table_of(const struct job *job)
{
	__u64 key = job->table;

	return bpf_map_lookup_elem(&tables, &key);
}

struct matching {
	struct job *job;
	void *table;
};

static long match_byte(__u32 index, struct matching *matching)
{
	struct job *job = matching->job;
	__u8 byte = job->text[MASKED(job->start + index, PATH_MASK)];
	__u64 position = MASKED(job->fingerprint.position + index, FINGERPRINT_BYTES - 1);

	/* A piece is never 0, which stands for the gap after each text. */
	job->fingerprint.sum += (byte + 1) * setup.keys.fingerprint[position];
	job->state = decide_step(matching->table, job->state, byte);
	return 0;
}

__noinline int job_match(struct job *job, __u32 sockets, __u32 directory)
{
	struct matching matching = { .job = job };
	__u32 size;

	if (!job)
		return 0;
	job->state = STATE_BROKEN;
	matching.table = table_of(job);
	if (!matching.table)
		return 0;
	size = PATH_LIMIT - job->start;
	job->text[PATH_LIMIT] = '/';
	if (directory && size > 1)
		size++;
	job->state = decide_start(matching.table, sockets);
	if (bpf_loop(size, match_byte, &matching, 0) != size)
		job->state = STATE_BROKEN;
	job->fingerprint.position += size + 1;
	return 0;
}

__noinline int job_rule(struct job *job, __u32 access)
{
	void *table;

	if (!job)
		return 0;
	table = table_of(job);
	if (table)
		job->ruling = decide_ruling(table, job->state, access);
	else
		job_set(job, RULE_CANNOT_JUDGE, 0);
	return 0;
}

__noinline int job_is_noted(struct job *job)
{
	void *table = job ? table_of(job) : NULL;

	return !table || decide_noted(table, job->state);
}

__noinline int job_parent_is_noted(struct job *job, __u32 name_size)
{
	struct matching matching = { .job = job, .table = job ? table_of(job) : NULL };
	__u64 state, sum;
	__u32 size;
	int noted;

	if (!matching.table)
		return 1;
	state = job->state;
	sum = job->fingerprint.sum;
	size = PATH_LIMIT - job->start - name_size;
	job->state = decide_start(matching.table, false);
	/* With no final slash, the name has changed since the walk. */
	noted = job->text[MASKED(job->start + size - 1, PATH_MASK)] != '/' ||
		bpf_loop(size, match_byte, &matching, 0) != size ||
		decide_noted(matching.table, job->state);
	job->state = state;
	job->fingerprint.sum = sum;
	return noted;
}

__noinline int job_pin_holds(struct job *job)
{
	void *table = job ? table_of(job) : NULL;

	if (!table)
		return 0;
#pragma unroll
	for (__u32 i = 0; i < DIGEST_SIZE / sizeof(union cell); i++) {
		const union cell *cell = table_cell(table, job->ruling.detail + i);

		if (!cell || cell->bits != ((__u64 *)job->event.digest)[i])
			return 0;
	}
	return 1;
}
