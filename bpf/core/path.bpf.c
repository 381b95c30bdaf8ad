// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The ruling on a path: the policy's, under the rules that no policy changes. */
#include <linux/magic.h>

#include "bpf/core/made.h"
#include "bpf/core/path.h"

#define ANCESTOR_LIMIT (1 << 16)
#define MOUNT_STEP_LIMIT (1 << 18)

/* Climbs one filesystem from `search.cursor`, looking for `search.ancestor`. */
static long climb(__u32 index, struct job **context)
{
	struct job *job = *context;
	__u64 dentry = job->search.cursor;

	if (dentry == job->search.ancestor)
		return 1;
	job->search.cursor = POINTER(dentry, dentry, d_parent);
	return job->search.cursor == dentry || !job->search.cursor;
}

__noinline int dentry_is_under(struct job *job, __u64 dentry, __u64 ancestor)
{
	struct job *context;

	if (!job || POINTER(dentry, dentry, d_sb) != POINTER(dentry, ancestor, d_sb))
		return 0;
	context = job;
	job->search.cursor = dentry;
	job->search.ancestor = ancestor;
	bpf_loop(ANCESTOR_LIMIT, climb, &context, 0);
	return job->search.cursor == ancestor;
}

/*
 * The table knows bailiff's directories by their paths. That is enough until a workload can give
 * them other names, by mounting or by changing its root.
 */
__noinline int is_own_state(struct job *job, __u64 dentry)
{
	struct sandbox *sandbox = job ? sandbox_find(job->event.cgroup) : NULL;
	struct host *state = host_state();

	if (!sandbox || !state || !needs_guard(sandbox))
		return 0;
#pragma unroll
	for (int i = 0; i < OWN_DIR_COUNT; i++) {
		__u64 dir = state->own_dirs[i].dentry;

		/* The number guards against a dentry that was freed and now names something else.
		 */
		if (dentry_is_under(job, dentry, dir) &&
		    PEEK(dentry, dir, d_inode, i_ino) == state->own_dirs[i].inode)
			return 1;
		/* A file that was opened by its handle may have no parent, and so lie anywhere. */
		if (POINTER(dentry, dentry, d_parent) == dentry && dentry_type(dentry) != S_IFDIR &&
		    POINTER(dentry, dentry, d_sb) == POINTER(dentry, dir, d_sb))
			return 1;
	}
	return 0;
}

INLINE void rule_by_key(struct job *job, enum key_kind kind, bool directory)
{
	__u32 start = job->start;

	if (!start) {
		job_set(job, RULE_PATH_TOO_LONG, 0);
		return;
	}
	job->start = start - 1;
	job->text[MASKED(start - 1, PATH_MASK)] = kind;
	job_match(job, true, directory);
	job_rule(job, 0);
	job->start = start;
}

INLINE void rule_quiet_write(struct job *job, bool directory)
{
	struct ruling denial = job->ruling;
	__u64 state = job->state;

	rule_by_key(job, KEY_QUIET_WRITE, directory);
	denial.flags |= job->ruling.flags & RULING_QUIET;
	job->ruling = denial;
	job->state = state;
}

/* A deny rule covers one spelling, and no table can hold the others. */
INLINE void rule_caseless(struct job *job)
{
	struct sandbox *sandbox = sandbox_find(job->event.cgroup);

	if (job->ruling.flags & (RULING_ALLOW | RULING_UNLESS_MADE) &&
	    !(sandbox && sandbox->weakenings & WEAK_CASE_INSENSITIVE))
		job_set(job, RULE_CASE_INSENSITIVE, 0);
}

__noinline int path_rule(struct job *job, __u64 vfsmount, __u64 dentry, __u32 access,
			 __u32 directory)
{
	__u64 magic;

	if (!job)
		return 0;
	if (directory)
		job->event.flags |= EVENT_DIRECTORY;
	path_walk(job, vfsmount, dentry);
	if (job->walk.fault) {
		job->state = 0;
		job_set(job, job->walk.fault, 0);
	} else if (access == ACCESS_UNIX) {
		rule_by_key(job, KEY_UNIX_PATH, false);
	} else {
		job_match(job, false, directory);
		job_rule(job, access);
		if (access == ACCESS_WRITE && !job_allowed(job) && !job_firm(job))
			rule_quiet_write(job, directory);
	}

	if (job->walk.caseless)
		rule_caseless(job);
	if (job_asks_if_made(job) && is_made(job->event.cgroup, POINTER(dentry, dentry, d_inode)))
		rule_as_made(job, access == ACCESS_UNIX ? 0 : access);
	magic = PEEK(dentry, dentry, d_sb, s_magic);
	if (job->walk.foreign)
		job_set(job, RULE_FOREIGN_PROCESS,
			RULING_QUIET | (task_is_bailiff(job->walk.process) ? RULING_FIRM : 0));
	else if (access == ACCESS_WRITE &&
		 (magic == CGROUP2_SUPER_MAGIC || magic == CGROUP_SUPER_MAGIC))
		job_set(job, RULE_CGROUP, RULING_FIRM);
	else if ((magic == BPF_FS_MAGIC && access != ACCESS_LIST) || is_own_state(job, dentry))
		job_set(job, RULE_OWN_STATE, RULING_FIRM);
	return 0;
}

INLINE void cover_begin(struct job *job, __u64 mount, __u64 dentry, __u64 through)
{
	job->cover.mount = mount;
	job->cover.dentry = dentry;
	job->cover.through = through;
	job->cover.child = child_at(mount, POINTER(mount, mount, mnt_mounts.next));
}

/* Looks for a mount on top of the dentry, then for one on top of each mount point above it. */
static long check_cover(__u32 index, struct job **context)
{
	struct job *job = *context;
	__u64 mount = job->cover.mount, child = job->cover.child, parent;

	if (child) {
		job->cover.child = child_at(mount, POINTER(mount, child, mnt_child.next));
		if (child == job->cover.through)
			return 0;
		return dentry_is_under(job, job->cover.dentry,
				       POINTER(mount, child, mnt_mountpoint)) != 0;
	}
	if (mount == job->search.top) {
		job->cover.clear = 1;
		return 1;
	}
	parent = POINTER(mount, mount, mnt_parent);
	if (parent == mount || !parent)
		return 1;
	cover_begin(job, parent, POINTER(mount, mount, mnt_mountpoint), mount);
	return 0;
}

/* Whether the workload could reach the search's dentry, for its access, through its mount. */
__noinline int mount_shows(struct job *job)
{
	struct job *context;
	__u64 mount;

	if (!job)
		return 0;
	context = job;
	mount = job->search.mount;
	if (!dentry_is_under(job, job->search.dentry, POINTER(mount, mount, mnt.mnt_root)))
		return 0;
	if (job->search.access == ACCESS_WRITE && PEEK(mount, mount, mnt.mnt_flags) & MNT_READONLY)
		return 0;
	job->cover.clear = 0;
	cover_begin(job, mount, job->search.dentry, 0);
	bpf_loop(MOUNT_STEP_LIMIT, check_cover, &context, 0);
	return job->cover.clear;
}

/* Visits the mounts under the task's root, depth first, until one of them allows. */
static long search_step(__u32 index, struct job **context)
{
	struct job *job = *context;
	__u64 mount = job->search.mount, parent, next;

	if (!job->search.rising) {
		if (mount_shows(job)) {
			job->search.found = 1;
			path_rule(job, mount + OFFSET(mount, mnt), job->search.dentry,
				  job->search.access, job->search.directory);
			if (job_allowed(job) || job_firm(job))
				return 1;
		}
		next = child_at(mount, POINTER(mount, mount, mnt_mounts.next));
		if (next) {
			job->search.mount = next;
			return 0;
		}
	}
	parent = POINTER(mount, mount, mnt_parent);
	if (mount == job->search.top || parent == mount || !parent)
		return 1;
	next = child_at(parent, POINTER(mount, mount, mnt_child.next));
	job->search.rising = !next;
	job->search.mount = next ? next : parent;
	return 0;
}

/*
 * An object may have a name on each of several mounts. If any of them is allowed, the workload
 * could do the same thing by that name.
 */
__noinline int path_rule_anywhere(struct job *job, __u64 dentry, __u32 access, __u32 directory)
{
	__u64 root = POINTER(task_struct, bpf_get_current_task(), fs, root.mnt);
	struct job *context;

	if (!job)
		return 0;
	context = job;
	job->search.top = job->search.mount = mount_of(root);
	job->search.dentry = dentry;
	job->search.access = access;
	job->search.directory = directory;
	job->search.rising = job->search.found = 0;
	bpf_loop(MOUNT_STEP_LIMIT, search_step, &context, 0);
	if (!job->search.found) {
		/* With no mount, the walk ends at the top of the filesystem, as unreachable. */
		path_rule(job, 0, dentry, access, directory);
	}
	return 0;
}
