/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Signals about a file, which the kernel sends long after the call that asked for them. */
#pragma once

#include "scope.h"

/* Returns whether the call is denied, for want of room. */
int note_signal_owner(__u64 cgroup, __u64 file);

/* For each call that aims such signals. The hook that sees the owner change cannot refuse. */
INLINE int hook_signal_owner(struct file *file)
{
	struct sandbox *sandbox = current_sandbox();

	return sandbox && note_signal_owner(sandbox->cgroup, address_of(file)) ? -EPERM : 0;
}
