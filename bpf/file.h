/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The judges that file hooks call. Each returns whether the operation is denied. */
#pragma once

#include "path.h"

#define OPEN_READ 0x1
#define OPEN_WRITE 0x2
#define OPEN_CREATED 0x4 /* judged as a creation a moment ago */

/* For a descriptor that is sent in, whose mount may be of another namespace. */
int judge_received(__u64 cgroup, __u64 dentry, __u32 how);
/* Whether this is a pipe or a memfd that the workload was given with less access. */
int exceeds_stream(const struct sandbox *sandbox, __u64 inode, __u32 how);
/* Gives the real reason where the job denies a standard stream for being out of reach. */
int rule_stream_reason(struct job *job, __u64 dentry);
/* `type` is that of what will be made, or 0 for an object that exists. */
int judge_change(__u64 cgroup, __u64 vfsmount, __u64 dentry, __u32 action, __u32 type);

/* The sandbox that made a pseudo-terminal, by the terminal's slave end. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 8192);
	__type(key, __u64);
	__type(value, __u64);
} terminals SEC(".maps") __weak;

INLINE int hook_change(__u64 vfsmount, const struct dentry *dentry, enum action action, __u32 type)
{
	struct sandbox *sandbox = current_sandbox();

	if (!sandbox)
		return 0;
	return judge_change(sandbox->cgroup, vfsmount, address_of(dentry), action, type) ? -EACCES
											 : 0;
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
