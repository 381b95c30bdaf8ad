// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Builds a path from its last name up to the task's root.
 *
 * Each name is read together with its parent, under the dentry's own sequence count. Renames
 * between steps need no lock: a workload can move a directory only where every name beneath keeps
 * its standing, so any mix of the old and the new path gets the same verdict.
 */
#include <linux/magic.h>

#include "bpf/core/path.h"

/* Far more than a path has names: the rest is for waiting out a rename on another CPU. */
#define STEP_LIMIT (1 << 20)
/* Of XFS's format on disk: where the superblock has its version, and the bit there for case. */
#define XFS_VERSION_OFFSET 100
#define XFS_VERSION_ASCII_CI 0x4000

/* Whether this is a /proc/PID of the sandbox's own. Notes one that is not. */
INLINE bool is_own_process_dir(struct job *job, __u64 dentry)
{
	__u64 sb = POINTER(dentry, dentry, d_sb), pid, link;

	if (PEEK(super_block, sb, s_magic) != PROC_SUPER_MAGIC ||
	    POINTER(dentry, dentry, d_parent) != POINTER(super_block, sb, s_root))
		return 0;
	pid = POINTER(proc_inode, POINTER(dentry, dentry, d_inode) - OFFSET(proc_inode, vfs_inode),
		      pid);
	if (!pid)
		return 0;
	link = POINTER(pid, pid, tasks[PIDTYPE_PID].first);
	job->walk.process = link ? link - OFFSET(task_struct, pid_links) : 0;
	if (link && task_is_inside(job->walk.process, job->event.cgroup))
		return 1;
	job->walk.foreign = 1;
	return 0;
}

/*
 * XFS is a module, whose types may not be there when the programs load. Its own data starts with a
 * copy of the superblock on disk, which the magic number confirms.
 */
__noinline int xfs_ignores_case(__u64 sb)
{
	__u64 copy = POINTER(super_block, sb, s_fs_info);

	return peek_word(copy + XFS_VERSION_OFFSET) & XFS_VERSION_ASCII_CI &&
	       (__u32)peek_word(copy) == XFS_SUPER_MAGIC;
}

/*
 * For a name that its filesystem compares in its own way. The dentry then has whichever spelling
 * came first. Where there is an encoding, each directory chooses. /proc only hides names.
 */
INLINE bool ignores_case(__u64 directory)
{
	__u64 sb = POINTER(dentry, directory, d_sb);

	if (bpf_core_field_exists(((struct super_block *)0)->s_encoding) &&
	    POINTER(super_block, sb, s_encoding))
		return PEEK(dentry, directory, d_inode, i_flags) & S_CASEFOLD;
	return PEEK(super_block, sb, s_magic) != PROC_SUPER_MAGIC;
}

INLINE long stop(struct job *job, enum reason fault)
{
	job->walk.fault = fault;
	return 1;
}

INLINE long leave_mount(struct job *job)
{
	__u64 mount = job->walk.mount, parent = POINTER(mount, mount, mnt_parent);

	/* The top of a tree that the task's root is not in: detached, or another namespace's. */
	if (parent == mount || !parent)
		return stop(job, RULE_PATH_UNREACHABLE);
	job->walk.dentry = POINTER(mount, mount, mnt_mountpoint);
	job->walk.mount = parent;
	job->walk.mount_root = POINTER(mount, parent, mnt.mnt_root);
	return 0;
}

INLINE __u32 sequence_of(__u64 dentry)
{
	order_reads();
	return PEEK(dentry, dentry, d_seq.seqcount.sequence);
}

/* Puts it before the text. What a whole word spoils in front of it has yet to be written. */
INLINE long copy_name(struct job *job, __u64 dentry, __u32 size)
{
	const __u64 *own = (void *)AS(dentry, dentry) + short_name_offset();

	if (size >= WORD || job->start < WORD)
		return bpf_probe_read_kernel(&job->text[MASKED(job->start - size, PATH_MASK)],
					     MASKED(size, PATH_MASK),
					     PEEK(dentry, dentry, d_name.name));
	*(__u64 *)&job->text[MASKED(job->start - WORD, PATH_MASK)] = last_word(GET_WORD(own), size);
	return 0;
}

static long walk_step(__u32 index, struct job **context)
{
	struct job *job = *context;
	__u64 dentry = job->walk.dentry, parent;
	__u32 sequence, size, start;
	long failed = 0;

	if (dentry == job->walk.root && job->walk.mount == job->walk.root_mount)
		return stop(job, 0);
	if (dentry == job->walk.mount_root)
		return leave_mount(job);

	sequence = sequence_of(dentry);
	parent = POINTER(dentry, dentry, d_parent);
	size = PEEK(dentry, dentry, d_name.len);
	start = job->start - size;
	if (size < job->start)
		failed = copy_name(job, dentry, size);
	if (sequence & 1 || sequence != sequence_of(dentry))
		return 0;
	job->walk.trail = trail_through(job->walk.trail, dentry, sequence);
	/* The top of the filesystem, without having met the top of the mount. */
	if (parent == dentry || failed)
		return stop(job, RULE_PATH_UNREACHABLE);
	if (size >= job->start)
		return stop(job, RULE_PATH_TOO_LONG);

	if ((__u8)(job->text[MASKED(start, PATH_MASK)] - '0') < 10 &&
	    is_own_process_dir(job, dentry)) {
		if (job->start <= 4)
			return stop(job, RULE_PATH_TOO_LONG);
		start = job->start - 4;
		__builtin_memcpy(&job->text[MASKED(start, PATH_MASK)], "self", 4);
	}
	if (has_own_comparison(AS(dentry, dentry), PEEK(dentry, dentry, d_sb, s_magic)) &&
	    ignores_case(parent))
		job->walk.caseless = 1;
	job->start = start - 1;
	job->text[MASKED(start - 1, PATH_MASK)] = '/';
	job->walk.dentry = parent;
	return 0;
}

__noinline int path_walk(struct job *job, __u64 vfsmount, __u64 dentry)
{
	__u64 fs = POINTER(task_struct, bpf_get_current_task(), fs);
	struct job *context;

	if (!job)
		return 0;
	job->start = PATH_LIMIT;
	job->walk.mount = mount_of(vfsmount);
	job->walk.mount_root = POINTER(vfsmount, vfsmount, mnt_root);
	job->walk.dentry = dentry;
	job->walk.root_mount = mount_of(POINTER(fs_struct, fs, root.mnt));
	job->walk.root = POINTER(fs_struct, fs, root.dentry);
	job->walk.foreign = job->walk.caseless = 0;
	job->walk.process = 0;
	job->walk.trail = 0;
	job->walk.fault = RULE_CANNOT_JUDGE;
	if (!dentry || !job->walk.root)
		return 0;
	context = job;
	bpf_loop(STEP_LIMIT, walk_step, &context, 0);
	if (job->start == PATH_LIMIT && !job->walk.fault) {
		job->start = PATH_LIMIT - 1;
		job->text[PATH_LIMIT - 1] = '/';
	}
	/* A tail must not pass for a whole path in the log. */
	if (job->walk.fault && job->start < PATH_LIMIT)
		job->start++;
	return 0;
}
