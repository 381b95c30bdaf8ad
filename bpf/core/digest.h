/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The digests of programs, each kept until anyone opens the file for writing. LSM programs have the
 * kernel hash a file, and keep the digest on its inode. With fmod_ret they can do neither, and know
 * only the pinned programs that were hashed for them when a policy was loaded.
 */
#pragma once

#include <linux/hash_info.h>
#include <linux/magic.h>

#include "bpf/core/job.h"

struct digest {
	__u8 sha256[DIGEST_SIZE];
	/* For filesystems that can change without this kernel seeing a writer. */
	__s64 size;
	__u64 modified;
	__u32 flags; /* EVENT_DIGEST, EVENT_DIGEST_UNSURE */
	__u32 padding;
};

struct {
	__uint(type, BPF_MAP_TYPE_INODE_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct digest);
} digests SEC(".maps") __weak;

/* By number, so that an entry outlives the inode's place in the cache. */
struct file_key {
	__u64 inode, device;
};

INLINE struct file_key file_key_of(__u64 inode)
{
	return (struct file_key){ PEEK(inode, inode, i_ino), PEEK(inode, inode, i_sb, s_dev) };
}

/* Adds the digest that bailiff has vouched for to the event, or says that there is none. */
int put_vouched(struct job *job, __u64 inode);
int forget_vouched(__u64 inode);

INLINE void digest_forget(struct inode *inode)
{
	if (setup.tracing)
		forget_vouched(address_of(inode));
	else if (inode)
		bpf_inode_storage_delete(&digests, inode);
}

/* One of an inode's times, mtime or ctime, which kernels have kept in three ways. */
#define INODE_TIME(address, time)                                                                  \
	(bpf_core_field_exists(((struct inode *)0)->i_##time##_sec)                                \
		 ? PEEK(inode, address, i_##time##_sec) << 30 |                                    \
			   PEEK(inode, address, i_##time##_nsec)                                   \
	 : bpf_core_field_exists(((struct inode___before_6_11 *)0)->__i_##time)                    \
		 ? PEEK(inode___before_6_11, address, __i_##time.tv_sec) << 30 |                   \
			   PEEK(inode___before_6_11, address, __i_##time.tv_nsec)                  \
		 : PEEK(inode___before_6_7, address, i_##time.tv_sec) << 30 |                      \
			   PEEK(inode___before_6_7, address, i_##time.tv_nsec))

/* Whether every change to the filesystem's files passes this kernel's hooks on the same inode. */
INLINE bool is_local(__u64 magic)
{
	return magic == EXT4_SUPER_MAGIC || magic == XFS_SUPER_MAGIC ||
	       magic == BTRFS_SUPER_MAGIC || magic == TMPFS_MAGIC || magic == RAMFS_MAGIC ||
	       magic == F2FS_SUPER_MAGIC || magic == SQUASHFS_MAGIC ||
	       magic == EROFS_SUPER_MAGIC_V1;
}

/* Whether an open on the filesystem knows in time if it has made the file. */
INLINE bool tells_creation(__u64 magic)
{
	return is_local(magic) || magic == OVERLAYFS_SUPER_MAGIC || magic == FUSE_SUPER_MAGIC;
}

INLINE void digest_copy(struct job *job, const struct digest *digest)
{
	__builtin_memcpy(job->event.digest, digest->sha256, DIGEST_SIZE);
	job->event.flags |= digest->flags;
}

/*
 * Puts the file's digest in the event; it may sleep. An exec shuts writers out, which makes the
 * digest worth keeping. A pin trusts a kept one only on a local filesystem.
 */
INLINE void digest_measure(struct job *job, struct file *file)
{
	struct inode *inode = file->f_inode;
	__u64 magic = inode->i_sb->s_magic, modified = INODE_TIME(address_of(inode), mtime);
	struct digest *kept = bpf_inode_storage_get(&digests, inode, NULL, 0);
	int writers = inode->i_writecount.counter;
	/* Its maker's descriptor does not count as a writer, so it can change at any time. */
	bool memfd = inode->i_sb->s_flags & SB_KERNMOUNT;

	if (kept && !memfd && kept->flags & EVENT_DIGEST && kept->size == inode->i_size &&
	    kept->modified == modified && (is_local(magic) || !job->ruling.detail)) {
		digest_copy(job, kept);
		return;
	}
	if (writers > 0 ||
	    bpf_ima_file_hash(file, job->event.digest, DIGEST_SIZE) != HASH_ALGO_SHA256) {
		job->event.flags |= EVENT_DIGEST_UNSURE;
		bpf_inode_storage_delete(&digests, inode);
		return;
	}
	job->event.flags |= EVENT_DIGEST;
	/* A server can give other bytes when the program is paged in. */
	if (memfd || (!is_local(magic) && magic != OVERLAYFS_SUPER_MAGIC))
		job->event.flags |= EVENT_DIGEST_UNSURE;
	if (writers == 0)
		return;
	kept = bpf_inode_storage_get(&digests, inode, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!kept)
		return;
	__builtin_memcpy(kept->sha256, job->event.digest, DIGEST_SIZE);
	kept->size = inode->i_size;
	kept->modified = modified;
	kept->flags = job->event.flags & (EVENT_DIGEST | EVENT_DIGEST_UNSURE);
}

static __noinline __attribute__((unused)) void digest_take(struct job *job, struct file *file)
{
	if (setup.tracing)
		put_vouched(job, address_of(file->f_inode));
	else
		digest_measure(job, file);
}

/* The same, of a file that was asked about a moment ago. It does not sleep. */
INLINE void digest_again(struct job *job, struct file *file)
{
	struct digest *kept;

	if (setup.tracing) {
		put_vouched(job, address_of(file->f_inode));
		return;
	}
	kept = bpf_inode_storage_get(&digests, file->f_inode, NULL, 0);
	if (kept && kept->flags)
		digest_copy(job, kept);
	else
		job->event.flags |= EVENT_DIGEST_UNSURE;
}
