/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * What a sandbox made itself, which a rule with `unless: made` leaves out. Only what lies at such a
 * rule's paths is noted, and the directories that hold them. A note that is lost can only deny.
 */
#pragma once

#include "bpf/core/job.h"

int is_made(__u64 cgroup, __u64 inode);
int made_note(__u64 cgroup, __u64 inode);
/* Notes whatever this thread is about to put at the dentry, which has no inode yet. */
int made_expect(__u64 dentry);
/* For an open for writing: what anyone else writes there is not the sandbox's own. */
int made_forget(__u64 inode);

/* Rules again on a name that is new, where the job denies it only `unless: made`. */
int rule_new_name(struct job *job, __u64 dentry, __u32 access);

INLINE bool job_asks_if_made(const struct job *job)
{
	return job->ruling.flags & RULING_UNLESS_MADE;
}

INLINE void rule_as_made(struct job *job, __u32 access)
{
	job_rule(job, access | AS_MADE);
	job->event.flags |= EVENT_MADE;
}
