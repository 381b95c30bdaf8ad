/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The judges that file hooks call. Each returns whether the operation is denied. */
#pragma once

#include "bpf/core/digest.h"
#include "bpf/core/path.h"

#define OPEN_READ 0x1
#define OPEN_WRITE 0x2
#define OPEN_CREATED 0x4 /* judged as a creation a moment ago */
#define OPEN_NEW 0x8     /* empty, and made by this open as far as its filesystem tells */
#define OPEN_SET_ID 0x10 /* it would let the workload choose what a set-id program does */

/* Beside a mode, for a creation by an open. */
#define BY_OPEN 0x10000
#define NAME_MAY_EXIST 0x20000 /* and ESTALE would have the kernel ask again if it does not */
#define OPEN_FOLLOWS 0x40000   /* and the file is opened if it is made */

/* For a descriptor that is sent in, whose mount may be of another namespace. */
int judge_received(__u64 cgroup, __u64 dentry, __u32 how);
/* The access with which the workload was given this pipe or memfd as a stream, or 0. */
int stream_access(const struct sandbox *sandbox, __u64 inode);
/* Gives the real reason where the job denies a standard stream for being out of reach. */
int rule_stream_reason(struct job *job, __u64 dentry);
/* `mode` is what the object will have, with no type if it exists. Returns 0 or the errno. */
int judge_change(__u64 cgroup, __u64 vfsmount, __u64 dentry, __u32 action, __u32 mode);

/* The sandbox that made a pseudo-terminal, by the terminal's slave end. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 8192);
	__type(key, __u64);
	__type(value, __u64);
} terminals SEC(".maps") __weak;

INLINE int hook_change(__u64 vfsmount, const struct dentry *dentry, enum action action, __u32 mode)
{
	struct sandbox *sandbox = current_sandbox();

	if (!sandbox)
		return 0;
	return hook_errno(
		judge_change(sandbox->cgroup, vfsmount, address_of(dentry), action, mode));
}

/* An allowed creation is recorded at the open if that can tell it from a name that existed. */
INLINE bool open_records_creation(const struct sandbox *sandbox, __u64 dentry)
{
	return !sandbox->deny_on_loss && tells_creation(PEEK(dentry, dentry, d_sb, s_magic));
}

/* Without the group's right to run it, set-group-id does nothing. */
INLINE bool mode_sets_id(__u32 mode)
{
	return mode & S_ISUID || (mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP);
}

/* Such a file gives its powers to whoever runs it later, outside any sandbox. */
INLINE void rule_set_id(struct job *job, const struct sandbox *sandbox)
{
	if (job_allowed(job) && !(sandbox->weakenings & WEAK_SET_ID))
		job_set(job, RULE_SET_ID, 0);
}

/* /proc/self/fd opens either end of a pipe, whichever one the workload was given. */
INLINE bool exceeds_stream(const struct sandbox *sandbox, __u64 inode, __u32 how)
{
	__u32 given = stream_access(sandbox, inode);

	return given && how & (OPEN_READ | OPEN_WRITE) & ~given;
}

/* For what has no path, such as a pipe or a memfd. Inline, since no call frame is to spare. */
INLINE int judge_pathless(const struct sandbox *sandbox, __u64 dentry, __u32 action, __u32 how)
{
	struct decision decision = { .action = action, .rule = RULE_STREAM_ACCESS };

	if (!exceeds_stream(sandbox, POINTER(dentry, dentry, d_inode), how))
		return 0;
	decision.name = POINTER(dentry, dentry, d_sb, s_type, name);
	return decide(sandbox->cgroup, &decision);
}

INLINE bool type_is_device(__u32 type)
{
	return type == S_IFCHR || type == S_IFBLK;
}

/* A rule that lets a workload write to /dev/null must not let it remove or replace /dev/null. */
INLINE void rule_device_change(struct job *job, const struct sandbox *sandbox, __u32 type)
{
	if (type_is_device(type) && job_allowed(job) && !(sandbox->weakenings & WEAK_DEVICES))
		job_set(job, RULE_DEVICE, 0);
}

/* Whether the dentry is the slave end of one of the sandbox's own pseudo-terminals. */
INLINE bool is_own_terminal(__u64 cgroup, __u64 dentry)
{
	__u64 tty = POINTER(dentry, dentry, d_fsdata);
	__u64 *maker = bpf_map_lookup_elem(&terminals, &tty);

	return maker && *maker == cgroup;
}
