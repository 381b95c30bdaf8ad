// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Reaching other processes, and leaving the cgroup. */
#include <linux/capability.h>
#include <linux/fcntl.h>
#include <linux/sched.h>

#include "job.h"
#include "process.h"
#include "syscall.h"

#define SIGIO 29
#define SIGNAL_FILE_LIMIT 1024
#define CLONE_NEW_OTHER                                                                            \
	(CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWPID | CLONE_NEWNET)

/*
 * The sandbox that set a file's owner, to whom the kernel sends signals about that file. An entry
 * lasts as long as the file does, which for a standard stream is longer than the sandbox.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 16 * SIGNAL_FILE_LIMIT);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, __u64);
	__type(value, __u64);
} signal_owners SEC(".maps");

/* Returns whether acting on `task` is denied. `flags` are a ruling's. */
__noinline int judge_reach(__u64 cgroup, __u64 task, __u32 action, __u32 flags, __u32 signal)
{
	struct decision decision = {
		.action = action,
		.rule = RULE_FOREIGN_PROCESS,
		.flags = flags,
		.numbers = { PEEK(task_struct, task, tgid), signal },
	};

	if (task_is_inside(task, cgroup))
		return 0;
	if (task_is_bailiff(task))
		decision.flags |= RULING_FIRM;
	return decide(cgroup, &decision);
}

INLINE int hook_reach(struct task_struct *task, enum action action, __u32 flags)
{
	struct sandbox *sandbox = current_sandbox();

	return sandbox && judge_reach(sandbox->cgroup, address_of(task), action, flags, 0) ? -EPERM
											   : 0;
}

SEC("lsm/task_kill")
int BPF_PROG(task_signal, struct task_struct *task, void *info, int signal,
	     const struct cred *sender)
{
	/*
	 * A driver that names a sender runs on whichever task it has interrupted. Newer verifiers
	 * take a hook's pointers never to be NULL, and drop the code that would run if one were.
	 */
	struct sandbox *sandbox = address_of(sender) ? NULL : current_sandbox();
	struct call call;
	bool quiet;

	if (!sandbox)
		return 0;
	/* Signal 0 only asks, and `kill 0` means "my own jobs", whoever else shares the group. */
	call_read(&call);
	quiet = !signal || (call_is(&call, CALL_KILL) && (int)call.args[0] == 0);
	return judge_reach(sandbox->cgroup, address_of(task), ACTION_SIGNAL,
			   quiet ? RULING_QUIET : 0, signal)
		       ? -EPERM
		       : 0;
}

/* Also guards a process's memory, descriptors, root and namespaces, in /proc and by pidfd. */
SEC("lsm/ptrace_access_check")
int BPF_PROG(task_ptrace, struct task_struct *task, unsigned int mode)
{
	bool scan = (mode & (PTRACE_MODE_FSCREDS | PTRACE_MODE_ATTACH)) == PTRACE_MODE_FSCREDS;

	return hook_reach(task, ACTION_PTRACE, scan ? RULING_QUIET : 0);
}

SEC("lsm/ptrace_traceme")
int BPF_PROG(task_traceme, struct task_struct *parent)
{
	return hook_reach(parent, ACTION_PTRACE, 0);
}

SEC("lsm/task_setnice")
int BPF_PROG(task_nice, struct task_struct *task)
{
	return hook_reach(task, ACTION_SCHEDULE, 0);
}

SEC("lsm/task_setioprio")
int BPF_PROG(task_ioprio, struct task_struct *task)
{
	return hook_reach(task, ACTION_SCHEDULE, 0);
}

SEC("lsm/task_setscheduler")
int BPF_PROG(task_scheduler, struct task_struct *task)
{
	return hook_reach(task, ACTION_SCHEDULE, 0);
}

SEC("lsm/task_setrlimit")
int BPF_PROG(task_limit, struct task_struct *task)
{
	return hook_reach(task, ACTION_LIMIT, 0);
}

/* With CAP_PERFMON the kernel lets any process be sampled, its stack and registers included. */
SEC("lsm/perf_event_alloc")
int BPF_PROG(task_sample, struct perf_event *event)
{
	struct sandbox *sandbox = current_sandbox();
	__u64 task = POINTER(perf_event, event, hw.target);
	struct call call;

	/* A fork makes events too, for a child that has no cgroup yet. */
	call_read(&call);
	if (!sandbox || !call_is(&call, CALL_PERF_EVENT_OPEN))
		return 0;
	if (task)
		return judge_reach(sandbox->cgroup, task, ACTION_PTRACE, 0, 0) ? -EPERM : 0;
	return judge_capability(sandbox, 0, CAP_SYS_ADMIN, false) ? -EPERM : 0;
}

SEC("lsm/task_alloc")
int BPF_PROG(task_clone, struct task_struct *task, unsigned long flags)
{
	struct decision leave = { .action = ACTION_CGROUP,
				  .rule = RULE_CGROUP,
				  .flags = RULING_FIRM };
	struct sandbox *sandbox;

	if (!(flags & (CLONE_INTO_CGROUP | CLONE_NEW_OTHER | CLONE_NEWTIME)))
		return 0;
	sandbox = current_sandbox();
	if (!sandbox)
		return 0;
	if (flags & CLONE_INTO_CGROUP)
		return decide(sandbox->cgroup, &leave) ? -EPERM : 0;
	return decide_weakening(sandbox, WEAK_NAMESPACES) ? -EPERM : 0;
}

__noinline int forget_signal_owner(__u64 file)
{
	__u64 key = file;
	__u64 *known = bpf_map_lookup_elem(&signal_owners, &key);
	struct sandbox *sandbox = known ? sandbox_find(*known) : NULL;

	if (known && bpf_map_delete_elem(&signal_owners, &key) == 0 && sandbox &&
	    sandbox->signal_files)
		__sync_fetch_and_add(&sandbox->signal_files, -1);
	return 0;
}

__noinline int note_signal_owner(__u64 cgroup, __u64 file)
{
	struct sandbox *sandbox = sandbox_find(cgroup);
	__u64 key = file, value = cgroup;
	__u64 *known = bpf_map_lookup_elem(&signal_owners, &key);

	if (!sandbox)
		return 1;
	if (known && *known == cgroup)
		return 0;
	if (sandbox->signal_files >= SIGNAL_FILE_LIMIT ||
	    bpf_map_update_elem(&signal_owners, &key, &value, BPF_ANY) != 0)
		return job_missing(cgroup, ACTION_SIGNAL);
	__sync_fetch_and_add(&sandbox->signal_files, 1);
	return 0;
}

/* O_ASYNC makes a terminal's foreground group its owner. A lease's owner is the caller. */
SEC("lsm/file_fcntl")
int BPF_PROG(signal_setup, struct file *file, unsigned int command, unsigned long argument)
{
	if (command != F_SETOWN && command != F_SETOWN_EX && command != F_SETSIG &&
	    !(command == F_SETFL && argument & FASYNC))
		return 0;
	return hook_signal_owner(file);
}

/* An outsider that sets the owner afresh answers for the signals from then on. */
SEC("lsm/file_set_fowner")
int BPF_PROG(signal_owner, struct file *file)
{
	if (!current_sandbox())
		forget_signal_owner(address_of(file));
	return 0;
}

SEC("lsm/file_free_security")
int BPF_PROG(signal_file_gone, struct file *file)
{
	forget_signal_owner(address_of(file));
	return 0;
}

SEC("lsm/file_send_sigiotask")
int BPF_PROG(signal_io, struct task_struct *task, struct fown_struct *owner, int signal)
{
	__u64 key, *cgroup;

	if (bpf_core_field_exists(owner->file))
		key = POINTER(fown_struct, owner, file);
	else
		key = address_of(owner) - OFFSET(file___before_6_12, f_owner);
	cgroup = bpf_map_lookup_elem(&signal_owners, &key);
	if (!cgroup)
		return 0;
	/* The sandbox has ended, or was detached, and so has no record to add to. */
	if (!sandbox_find(*cgroup))
		return task_is_inside(address_of(task), *cgroup) ? 0 : -EPERM;
	return judge_reach(*cgroup, address_of(task), ACTION_SIGNAL, 0, signal ? signal : SIGIO)
		       ? -EPERM
		       : 0;
}
