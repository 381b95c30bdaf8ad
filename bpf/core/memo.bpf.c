// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Hashes a path straight from its dentries, eight bytes at a time. Every open waits for this. */
#include "bpf/core/memo.h"
#include "bpf/core/path.h"

/* Names and mounts. A longer path, or one with a longer name, is judged in full each time. */
#define STEP_LIMIT 24
#define NAME_WORDS 16

/*
 * Half a word at a time, under a secret multiplier. Whole words would let a workload cancel a
 * change in one word's top bit with the next, whatever the secret. The last round spreads a
 * change over the whole hash before the next word can answer it.
 */
INLINE __u64 absorb(__u64 hash, __u64 multiplier, __u64 word)
{
	hash = __builtin_bswap64((hash + (__u32)word) * multiplier);
	hash = __builtin_bswap64((hash + (word >> 32)) * multiplier);
	return __builtin_bswap64(hash * multiplier);
}

/* Returns 0 for a name that is too long. */
__noinline __u64 absorb_long_name(__u64 hash, __u64 multiplier, __u64 dentry, __u32 size)
{
	__u64 name = POINTER(dentry, dentry, d_name.name);

#pragma nounroll
	for (int i = 0; i < NAME_WORDS; i++, name += WORD, size -= WORD) {
		if (size < WORD)
			return absorb(hash, multiplier,
				      size ? last_word(peek_word(name), size) : 0);
		hash = absorb(hash, multiplier, peek_word(name));
	}
	return 0;
}

INLINE __u64 absorb_short_name(__u64 hash, __u64 multiplier, const __u64 *name, __u64 size)
{
	__u64 word = GET_WORD(name + 0);

	if (__builtin_expect(size >= WORD, 0)) {
		hash = absorb(hash, multiplier, word);
		word = GET_WORD(name + 1);
		if (size >= 2 * WORD) {
			hash = absorb(hash, multiplier, word);
			word = GET_WORD(name + 2);
		}
		if (size >= 3 * WORD) {
			hash = absorb(hash, multiplier, word);
			word = GET_WORD(name + 3);
		}
		return absorb(hash, multiplier, size % WORD ? last_word(word, size) : 0);
	}
	return absorb(hash, multiplier, last_word(word, size));
}

INLINE __u32 magic_of(struct dentry *dentry)
{
	struct super_block *sb = GET(dentry, d_sb);

	return GET(sb, s_magic);
}

/* Some built-in rules go by the kind of filesystem. The slash sets this apart from any name. */
INLINE __u64 filesystem_word(__u32 magic)
{
	return magic | (__u64)'/' << 56;
}

/* Only a `careful` walk leaves a trail. */
INLINE void spell_by(struct spelling *out, __u64 vfsmount, __u64 start, __u32 guarded,
		     const bool careful)
{
	struct task_struct *task = AS(task_struct, bpf_get_current_task());
	struct fs_struct *fs = GET(task, fs);
	__u64 root = address_of(GET(fs, root.dentry));
	__u64 root_mount = mount_of(address_of(GET(fs, root.mnt)));
	struct mount *mount = AS(mount, mount_of(vfsmount));
	struct dentry *dentry = AS(dentry, start);
	__u64 stop = (__u64)mount == root_mount ? root : (__u64)GET(mount, mnt.mnt_root);
	__u64 multiplier = out->secret | 1, hash = __builtin_bswap64(out->secret);
	__u64 trail = 0, offset = short_name_offset();
	__u32 sequences = 0, magic = magic_of(dentry);

	hash = absorb(hash, multiplier, filesystem_word(magic) | out->key << 32);
	out->key = 0;
	/* A directory there can be made anew to ignore case, and its path would not show it. */
	if (has_own_comparison(dentry, magic))
		return;
	if (guarded) {
		struct inode *inode = GET(dentry, d_inode);
		struct super_block *sb = GET(dentry, d_sb);

		hash = absorb(hash, multiplier, GET(inode, i_ino));
		hash = absorb(hash, multiplier,
			      (__u64)GET(inode, i_generation) << 32 | GET(sb, s_dev));
	}
#pragma nounroll
	for (int step = 0; step < STEP_LIMIT; step++) {
		struct dentry *parent;
		__u32 sequence;
		__u64 size;

		if (__builtin_expect((__u64)dentry == stop, 0)) {
			struct mount *above;

			if ((__u64)mount == root_mount) {
				*out = (struct spelling){ out->secret, hash, trail, sequences };
				return;
			}
			above = GET(mount, mnt_parent);
			if (above == mount)
				return;
			dentry = GET(mount, mnt_mountpoint);
			magic = magic_of(dentry);
			if (has_own_comparison(dentry, magic))
				return;
			mount = above;
			stop = (__u64)mount == root_mount ? root : (__u64)GET(mount, mnt.mnt_root);
			hash = absorb(hash, multiplier, filesystem_word(magic));
			continue;
		}
		size = GET(dentry, d_name.len);
		if (__builtin_expect(size < WORD, 1) || size < SHORT_WORDS * WORD) {
			hash = absorb_short_name(hash, multiplier, (void *)dentry + offset, size);
		} else {
			hash = absorb_long_name(hash, multiplier, address_of(dentry), size);
			if (!hash)
				return;
		}
		parent = GET(dentry, d_parent);
		order_reads();
		sequence = GET(dentry, d_seq.seqcount.sequence);
		sequences |= sequence;
		if (careful)
			trail = trail_through(trail, address_of(dentry), sequence);
		dentry = parent;
	}
}

__noinline int spell(struct spelling *spelling, __u64 vfsmount, __u64 dentry, __u32 guarded)
{
	if (spelling)
		spell_by(spelling, vfsmount, dentry, guarded, false);
	return 0;
}

__noinline int spell_carefully(struct spelling *spelling, __u64 vfsmount, __u64 dentry,
			       __u32 guarded)
{
	if (spelling)
		spell_by(spelling, vfsmount, dentry, guarded, true);
	return 0;
}
