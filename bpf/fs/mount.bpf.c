// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* What a sandbox that may mount must still not do: reach bailiff's state, or drop its pins. */
#include <linux/magic.h>

#include "bpf/core/path.h"
#include "bpf/core/syscall.h"

#define UNMOUNT_STEP_LIMIT (1 << 18)

/* Ends the job, and returns whether the call is denied. */
INLINE int refuse_if(struct job *job, bool refused)
{
	if (!refused) {
		job_drop(job);
		return 0;
	}
	job->event.numbers[0] = WEAK_MOUNT;
	job_set(job, RULE_OWN_STATE, RULING_FIRM);
	return job_end(job);
}

__noinline int judge_layer(__u64 cgroup, __u64 dentry)
{
	bool own = PEEK(dentry, dentry, d_sb, s_magic) == BPF_FS_MAGIC;
	struct host *state = host_state();
	struct job *job = state ? job_begin(cgroup, ACTION_WEAKENING) : NULL;

	if (!job)
		return job_missing(cgroup, ACTION_WEAKENING);
#pragma unroll
	for (int i = 0; i < OWN_DIR_COUNT; i++) {
		__u64 dir = state->own_dirs[i].dentry;

		if (dentry_is_under(job, dentry, dir) || dentry_is_under(job, dir, dentry))
			own = true;
	}
	return refuse_if(job, own);
}

/*
 * An overlay shows its layers' files as its own, and changes them where no path hook sees. No hook
 * is told of the layers, but overlayfs asks for each one's statistics while it is being mounted.
 */
SEC("lsm/sb_statfs")
int BPF_PROG(mount_layer, struct dentry *dentry)
{
	struct sandbox *sandbox;
	struct call call;

	call_read(&call);
	if (!call_is(&call, CALL_MOUNT) && call.number != CALL_FSCONFIG)
		return 0;
	sandbox = current_sandbox();
	return sandbox && judge_layer(sandbox->cgroup, address_of(dentry)) ? -EPERM : 0;
}

/* The host's process 1. */
INLINE __u64 first_task(void)
{
	return POINTER(task_struct, bpf_get_current_task(), thread_pid, numbers[0].ns,
		       child_reaper);
}

/* Whether unmounting this takes a mount from the host, directly or as a peer. */
INLINE bool reaches_host(__u64 mount)
{
	return PEEK(mount, mount, mnt_parent, mnt_group_id) ||
	       POINTER(mount, mount, mnt_ns) == POINTER(task_struct, first_task(), nsproxy, mnt_ns);
}

/* Visits `search.top` and the mounts beneath, depth first. Only a whole tour clears `found`. */
static long look_for_pins(__u32 index, struct job **context)
{
	struct job *job = *context;
	__u64 mount = job->search.mount, parent = POINTER(mount, mount, mnt_parent), next;

	if (!job->search.rising) {
		if (PEEK(mount, mount, mnt.mnt_sb, s_magic) == BPF_FS_MAGIC && reaches_host(mount))
			return 1;
		next = child_at(mount, POINTER(mount, mount, mnt_mounts.next));
		if (next) {
			job->search.mount = next;
			return 0;
		}
	}
	if (mount == job->search.top) {
		job->search.found = 0;
		return 1;
	}
	next = child_at(parent, POINTER(mount, mount, mnt_child.next));
	job->search.rising = !next;
	job->search.mount = next ? next : parent;
	return 0;
}

__noinline int judge_unmount(__u64 cgroup, __u64 vfsmount)
{
	struct job *job = job_begin(cgroup, ACTION_WEAKENING), *context = job;

	if (!job)
		return job_missing(cgroup, ACTION_WEAKENING);
	job->search.top = job->search.mount = mount_of(vfsmount);
	job->search.rising = 0;
	job->search.found = 1;
	bpf_loop(UNMOUNT_STEP_LIMIT, look_for_pins, &context, 0);
	return refuse_if(job, job->search.found);
}

/* The pins go with their filesystem's last mount, and every sandbox's programs go with them. */
SEC("lsm/sb_umount")
int BPF_PROG(mount_remove, struct vfsmount *mount)
{
	struct sandbox *sandbox = current_sandbox();

	return sandbox && judge_unmount(sandbox->cgroup, address_of(mount)) ? -EPERM : 0;
}

/* Removing the host's /sys, from a namespace where it is bare, unmounts it in all the others. */
INLINE int hook_displace(struct dentry *dentry)
{
	struct decision own = {
		.action = ACTION_WEAKENING,
		.rule = RULE_OWN_STATE,
		.flags = RULING_FIRM,
		.numbers = { WEAK_MOUNT },
	};
	struct sandbox *sandbox =
		dentry->d_name.len == sizeof("sys") - 1 ? current_sandbox() : NULL;

	if (!sandbox ||
	    (__u32)peek_word(POINTER(dentry, dentry, d_name.name)) != NETWORK32(0x73797300) ||
	    POINTER(dentry, dentry, d_parent) !=
		    POINTER(task_struct, first_task(), fs, root.dentry))
		return 0;
	return decide(sandbox->cgroup, &own) ? -EACCES : 0;
}

SEC("lsm/inode_rmdir")
int BPF_PROG(mount_point_rm, struct inode *dir, struct dentry *dentry)
{
	return hook_displace(dentry);
}

SEC("lsm/inode_rename")
int BPF_PROG(mount_point_mv, struct inode *old_dir, struct dentry *from, struct inode *dir,
	     struct dentry *to)
{
	return hook_displace(from) || hook_displace(to) ? -EACCES : 0;
}
