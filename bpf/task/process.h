/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The judges of processes and privilege that other hooks call. Each returns whether it denies. */
#pragma once

#include "bpf/core/job.h"

/* `cred` is 0 where a user namespace makes no difference. A `probe` is recorded as expected. */
int judge_capability(const struct sandbox *sandbox, __u64 cred, __u32 capability, __u32 probe);
/* Acting on another task. `flags` are a ruling's. */
int judge_reach(__u64 cgroup, __u64 task, __u32 action, __u32 flags, __u32 signal);
/* For signals about a file, which are sent long after the call. Denies only for want of room. */
int note_signal_owner(__u64 cgroup, __u64 file);

/* The weakening that this use of a capability amounts to, or 0. */
int weakening_behind(int capability);

/* The kernel's own refusal, which comes before an LSM program but after fmod_ret. */
INLINE bool lacks_capability(__u64 cred, __u64 ns, int capability)
{
	__u64 own = POINTER(cred, cred, user_ns);
	int depth = PEEK(user_namespace, ns, level) - PEEK(user_namespace, own, level);

	if (ns == own)
		return !(peek_word(cred + OFFSET(cred, cap_effective)) & 1ull << (capability & 63));
	return depth <= 0;
}

/* For each call that aims such signals. The hook that sees the owner change cannot refuse. */
INLINE int hook_signal_owner(struct file *file)
{
	struct sandbox *sandbox = current_sandbox();

	return sandbox && note_signal_owner(sandbox->cgroup, address_of(file)) ? -EPERM : 0;
}

int queue_is_own(__u64 cgroup, __u64 dentry);

/* Opening or removing a POSIX message queue. Inline, since its callers have no frame to spare. */
INLINE int judge_queue(__u64 cgroup, __u64 dentry)
{
	struct decision decision = {
		.action = ACTION_IPC,
		.rule = RULE_FOREIGN_PROCESS,
		.name = POINTER(dentry, dentry, d_name.name),
	};

	return !queue_is_own(cgroup, dentry) && decide(cgroup, &decision);
}
