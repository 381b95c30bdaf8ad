// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Digests that bailiff takes in user space, for hooks that cannot have the kernel take them. */
#include "bpf/core/digest.h"

struct vouched {
	struct digest digest; /* without flags while the file is being hashed */
	__u64 begun;
	/* Subvolumes share a device, and another filesystem may come to have it. */
	__u64 generation, changed;
};

/* Losing an entry can only deny a program. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, struct file_key);
	__type(value, struct vouched);
} vouched SEC(".maps");

__noinline int stamp(struct vouched *entry, __u64 inode)
{
	if (!entry)
		return 0;
	entry->digest.size = PEEK(inode, inode, i_size);
	entry->generation = PEEK(inode, inode, i_generation);
	entry->changed = INODE_TIME(inode, ctime);
	return 0;
}

INLINE bool same_stamp(const struct vouched *one, const struct vouched *other)
{
	return one->digest.size == other->digest.size && one->generation == other->generation &&
	       one->changed == other->changed;
}

__noinline int forget_vouched(__u64 inode)
{
	struct file_key key = file_key_of(inode);

	/* Deleting takes a lock, and nearly every file is absent. */
	if (bpf_map_lookup_elem(&vouched, &key))
		bpf_map_delete_elem(&vouched, &key);
	return 0;
}

__noinline int put_vouched(struct job *job, __u64 inode)
{
	struct file_key key = file_key_of(inode);
	struct vouched *entry = bpf_map_lookup_elem(&vouched, &key), now = {};

	if (!job)
		return 0;
	stamp(&now, inode);
	if (entry && entry->digest.flags && same_stamp(entry, &now))
		digest_copy(job, &entry->digest);
	else
		job->event.flags |= EVENT_DIGEST_UNSURE;
	return 0;
}

/*
 * Returns an enum vouch_result. A writer counts itself before the hook that removes the entry, so
 * one that is not counted once the entry is there will have removed it by the second run.
 */
SEC("syscall")
int vouch(struct voucher *voucher)
{
	__u64 inode = POINTER(file, current_file(voucher->fd), f_inode);
	struct file_key key = file_key_of(inode);
	struct vouched *entry = bpf_map_lookup_elem(&vouched, &key), now = {};
	__u64 magic = PEEK(inode, inode, i_sb, s_magic);
	bool current;

	/* Images are built to repeat their numbers and times, so one could pass for another. */
	if (!is_local(magic) || magic == SQUASHFS_MAGIC || magic == EROFS_SUPER_MAGIC_V1 ||
	    PEEK(inode, inode, i_sb, s_flags) & SB_KERNMOUNT)
		return VOUCH_NOT_LOCAL;
	stamp(&now, inode);
	current = entry && same_stamp(entry, &now);
	now.begun = current ? entry->begun : bpf_ktime_get_boot_ns();
	if (voucher->begun) {
		__builtin_memcpy(now.digest.sha256, voucher->sha256, DIGEST_SIZE);
		now.digest.flags = EVENT_DIGEST;
		return current && now.begun == voucher->begun &&
				       bpf_map_update_elem(&vouched, &key, &now, BPF_EXIST) == 0
			       ? VOUCH_DONE
			       : VOUCH_CHANGING;
	}
	if (!current && bpf_map_update_elem(&vouched, &key, &now, BPF_ANY) != 0)
		return VOUCH_CHANGING;
	voucher->begun = now.begun;
	return PEEK(inode, inode, i_writecount.counter) > 0 ? VOUCH_CHANGING : VOUCH_HASH_IT;
}
