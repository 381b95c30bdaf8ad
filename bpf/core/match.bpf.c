// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Runs an operation's text through its sandbox's table. */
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
INLINE void *table_of(const struct operation *op)
{
	__u64 key = op->table;

	return bpf_map_lookup_elem(&tables, &key);
}

struct matching {
	struct operation *op;
	void *table;
};

static long match_byte(__u32 index, struct matching *matching)
{
	struct operation *op = matching->op;
	__u8 byte = op->text[MASKED(op->start + index, PATH_MASK)];
	__u64 position = MASKED(op->fingerprint.position + index, FINGERPRINT_BYTES - 1);

	/* A piece is never 0, which stands for the gap after each text. */
	op->fingerprint.sum += (byte + 1) * setup.keys.fingerprint[position];
	op->state = decide_step(matching->table, op->state, byte);
	return 0;
}

__noinline int op_match(struct operation *op, __u32 sockets, __u32 directory)
{
	struct matching matching = { .op = op };
	__u32 size;

	if (!op)
		return 0;
	op->state = STATE_BROKEN;
	matching.table = table_of(op);
	if (!matching.table)
		return 0;
	size = PATH_LIMIT - op->start;
	op->text[PATH_LIMIT] = '/';
	if (directory && size > 1)
		size++;
	op->state = decide_start(matching.table, sockets);
	if (bpf_loop(size, match_byte, &matching, 0) != size)
		op->state = STATE_BROKEN;
	op->fingerprint.position += size + 1;
	return 0;
}

__noinline int op_rule(struct operation *op, __u32 access)
{
	void *table;

	if (!op)
		return 0;
	table = table_of(op);
	if (table)
		op->ruling = decide_ruling(table, op->state, access);
	else
		op_set(op, RULE_CANNOT_JUDGE, 0);
	return 0;
}

__noinline int op_is_noted(struct operation *op)
{
	void *table = op ? table_of(op) : NULL;

	return !table || decide_noted(table, op->state);
}

__noinline int op_parent_is_noted(struct operation *op, __u32 name_size)
{
	struct matching matching = { .op = op, .table = op ? table_of(op) : NULL };
	__u64 state, sum;
	__u32 size;
	int noted;

	if (!matching.table)
		return 1;
	state = op->state;
	sum = op->fingerprint.sum;
	size = PATH_LIMIT - op->start - name_size;
	op->state = decide_start(matching.table, false);
	/*
	 * If the parent's path does not end in a slash here, the file was renamed after its path
	 * was built. Answering yes is the safe side.
	 */
	noted = op->text[MASKED(op->start + size - 1, PATH_MASK)] != '/' ||
		bpf_loop(size, match_byte, &matching, 0) != size ||
		decide_noted(matching.table, op->state);
	op->state = state;
	op->fingerprint.sum = sum;
	return noted;
}

__noinline int op_digest_matches(struct operation *op)
{
	void *table = op ? table_of(op) : NULL;

	if (!table)
		return 0;
#pragma unroll
	for (__u32 i = 0; i < DIGEST_SIZE / sizeof(union cell); i++) {
		const union cell *cell = table_cell(table, op->ruling.detail + i);

		if (!cell || cell->bits != ((__u64 *)op->event.digest)[i])
			return 0;
	}
	return 1;
}
