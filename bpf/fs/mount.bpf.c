// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Keeps a sandbox that may mount from reaching bailiff's state or unmounting its bpffs pins. */
#include <linux/magic.h>

#include "bpf/core/path.h"
#include "bpf/core/syscall.h"

#define UNMOUNT_STEP_LIMIT (1 << 18)

/* Ends the operation, and returns whether the call is denied. */
INLINE int refuse_if(struct operation *op, bool refused)
{
	if (!refused) {
		op_drop(op);
		return 0;
	}
	op->event.numbers[0] = WEAK_MOUNT;
	op_set(op, RULE_OWN_STATE, RULING_FIRM);
	return op_end(op);
}

__noinline int judge_layer(__u64 cgroup, __u64 dentry)
{
	bool own = PEEK(dentry, dentry, d_sb, s_magic) == BPF_FS_MAGIC;
	struct host *state = host_state();
	struct operation *op = state ? op_begin(cgroup, ACTION_WEAKENING) : NULL;

	if (!op)
		return deny_unjudged(cgroup, ACTION_WEAKENING);
#pragma unroll
	for (int i = 0; i < OWN_DIR_COUNT; i++) {
		__u64 dir = state->own_dirs[i].dentry;

		if (dentry_is_under(op, dentry, dir) || dentry_is_under(op, dir, dentry))
			own = true;
	}
	return refuse_if(op, own);
}

/*
 * Refuses an overlay whose layer is on bpffs or overlaps bailiff's own directories. An overlay
 * reads and changes its layers' files where no path hook sees them. No hook is told of the layers,
 * but overlayfs calls statfs on each one while it is being mounted.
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

/* Whether unmounting this could remove one of the host's mounts, directly or by propagation. */
INLINE bool reaches_host(__u64 mount)
{
	return PEEK(mount, mount, mnt_parent, mnt_group_id) ||
	       POINTER(mount, mount, mnt_ns) == POINTER(task_struct, first_task(), nsproxy, mnt_ns);
}

/*
 * Looks for the host's bpffs at `search.top` and the mounts beneath, depth first. `found` is
 * cleared only once all have been visited, so running out of steps denies.
 */
static long look_for_pins(__u32 index, struct operation **context)
{
	struct operation *op = *context;
	__u64 mount = op->search.mount, parent = POINTER(mount, mount, mnt_parent), next;

	if (!op->search.rising) {
		if (PEEK(mount, mount, mnt.mnt_sb, s_magic) == BPF_FS_MAGIC && reaches_host(mount))
			return 1;
		next = child_at(mount, POINTER(mount, mount, mnt_mounts.next));
		if (next) {
			op->search.mount = next;
			return 0;
		}
	}
	if (mount == op->search.top) {
		op->search.found = 0;
		return 1;
	}
	next = child_at(parent, POINTER(mount, mount, mnt_child.next));
	op->search.rising = !next;
	op->search.mount = next ? next : parent;
	return 0;
}

__noinline int judge_unmount(__u64 cgroup, __u64 vfsmount)
{
	struct operation *op = op_begin(cgroup, ACTION_WEAKENING), *context = op;

	if (!op)
		return deny_unjudged(cgroup, ACTION_WEAKENING);
	op->search.top = op->search.mount = mount_of(vfsmount);
	op->search.rising = 0;
	op->search.found = 1;
	bpf_loop(UNMOUNT_STEP_LIMIT, look_for_pins, &context, 0);
	return refuse_if(op, op->search.found);
}

/*
 * Refuses to unmount the host's bpffs. Its last unmount would drop the pins, and so detach the
 * programs that confine every sandbox.
 */
SEC("lsm/sb_umount")
int BPF_PROG(mount_remove, struct vfsmount *mount)
{
	struct sandbox *sandbox = current_sandbox();

	return sandbox && judge_unmount(sandbox->cgroup, address_of(mount)) ? -EPERM : 0;
}

/*
 * Refuses to remove or rename the host's /sys. Doing so from a namespace where nothing is mounted
 * on it would unmount it in all the others, and bpffs with it.
 */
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
