// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Digests that bailiff takes in user space, for hooks that cannot have the kernel take them. */
#include "bpf/core/digest.h"

struct prehashed {
	struct digest digest; /* without flags while the file is being hashed */
	__u64 begun;
	/*
	 * The key is not enough to identify a file: subvolumes share a device number, and a later
	 * filesystem may reuse one.
	 */
	__u64 generation, changed;
};

/* Losing an entry can only deny a program. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, struct file_key);
	__type(value, struct prehashed);
} prehashed SEC(".maps");

__noinline int stamp(struct prehashed *entry, __u64 inode)
{
	if (!entry)
		return 0;
	entry->digest.size = PEEK(inode, inode, i_size);
	entry->generation = PEEK(inode, inode, i_generation);
	entry->changed = INODE_TIME(inode, ctime);
	return 0;
}

INLINE bool same_stamp(const struct prehashed *one, const struct prehashed *other)
{
	return one->digest.size == other->digest.size && one->generation == other->generation &&
	       one->changed == other->changed;
}

__noinline int forget_prehashed(__u64 inode)
{
	struct file_key key = file_key_of(inode);

	/* Deleting takes a lock, and nearly every file is absent. */
	if (bpf_map_lookup_elem(&prehashed, &key))
		bpf_map_delete_elem(&prehashed, &key);
	return 0;
}

__noinline int put_prehashed(struct operation *op, __u64 inode)
{
	struct file_key key = file_key_of(inode);
	struct prehashed *entry = bpf_map_lookup_elem(&prehashed, &key), now = {};

	if (!op)
		return 0;
	stamp(&now, inode);
	if (entry && entry->digest.flags && same_stamp(entry, &now))
		digest_copy(op, &entry->digest);
	else
		op->event.flags |= EVENT_DIGEST_UNSURE;
	return 0;
}

/*
 * Returns an enum prehash_result. No write can slip in while user space hashes the file. The kernel
 * counts a writer before it calls the hook that removes the entry, so either the first run sees the
 * writer's count, or the second run finds the entry gone.
 */
SEC("syscall")
int prehash(struct prehash_request *request)
{
	__u64 inode = POINTER(file, current_file(request->fd), f_inode);
	struct file_key key = file_key_of(inode);
	struct prehashed *entry = bpf_map_lookup_elem(&prehashed, &key), now = {};
	__u64 magic = PEEK(inode, inode, i_sb, s_magic);
	bool current;

	/*
	 * Read-only images are often built with fixed inode numbers and times, so a file of one
	 * could pass for a file of another.
	 */
	if (!is_local(magic) || magic == SQUASHFS_MAGIC || magic == EROFS_SUPER_MAGIC_V1 ||
	    PEEK(inode, inode, i_sb, s_flags) & SB_KERNMOUNT)
		return PREHASH_NOT_LOCAL;
	stamp(&now, inode);
	current = entry && same_stamp(entry, &now);
	now.begun = current ? entry->begun : bpf_ktime_get_boot_ns();
	if (request->begun) {
		__builtin_memcpy(now.digest.sha256, request->sha256, DIGEST_SIZE);
		now.digest.flags = EVENT_DIGEST;
		return current && now.begun == request->begun &&
				       bpf_map_update_elem(&prehashed, &key, &now, BPF_EXIST) == 0
			       ? PREHASH_DONE
			       : PREHASH_CHANGING;
	}
	if (!current && bpf_map_update_elem(&prehashed, &key, &now, BPF_ANY) != 0)
		return PREHASH_CHANGING;
	request->begun = now.begun;
	return PEEK(inode, inode, i_writecount.counter) > 0 ? PREHASH_CHANGING : PREHASH_HASH_IT;
}
