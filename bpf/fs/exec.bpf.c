// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Starting programs, and mapping files as code. */
#include <linux/major.h>

#include "bpf/core/digest.h"
#include "bpf/core/path_cache.h"
#include "bpf/fs/exec.h"
#include "bpf/fs/file.h"

#define PROT_READ 0x1
#define PROT_EXEC 0x4
#define MAP_SHARED 0x1
#define READ_IMPLIES_EXEC 0x0400000
/* For the memo: mapping a file as code, and mapping a loader's other parts. */
#define USE_CODE 1
#define USE_LOADER 2
#define WALK_ATTEMPTS 8

/* Threads whose ELF program has passed, so that the next file they open for exec is its loader. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, __u64);
	__type(value, __u8);
} loading SEC(".maps");

/* Deleting takes a lock, so it looks first. */
INLINE bool take_loading(__u64 thread)
{
	if (!bpf_map_lookup_elem(&loading, &thread))
		return false;
	bpf_map_delete_elem(&loading, &thread);
	return true;
}

INLINE void rule_pin(struct job *job)
{
	if (!job_allowed(job) || !job->ruling.detail)
		return;
	if (!(job->event.flags & EVENT_DIGEST))
		job_set(job, RULE_DIGEST_UNKNOWN, 0);
	else if (!job_pin_holds(job))
		job_set(job, RULE_DIGEST_MISMATCH, 0);
}

/* The ruling on running or mapping a file, pins aside. */
__noinline int rule_code(struct job *job, __u64 vfsmount, __u64 dentry, __u32 access)
{
	struct sandbox *sandbox = job ? sandbox_find(job->event.cgroup) : NULL;

	if (!sandbox)
		return 0;
	if (!mount_is_internal(vfsmount) && !dentry_is_memory(dentry))
		return path_rule(job, vfsmount, dentry, access, false);
	if (!dentry_is_memory(dentry))
		job_set(job, RULE_CANNOT_JUDGE, 0);
	else if (sandbox->weakenings & WEAK_MEMFD_EXEC)
		job_set(job, RULE_WEAKENING, RULING_ALLOW);
	else
		job_set(job, RULE_MEMFD, 0);
	return job_put_string(job, PART_TARGET, POINTER(dentry, dentry, d_name.name));
}

/*
 * A program that may sleep holds no RCU lock, so a former parent can be freed and reused under its
 * walk. Whatever has not moved keeps its parent alive, and a second walk shows that nothing did.
 */
__noinline int rule_code_unlocked(struct job *job, __u64 vfsmount, __u64 dentry, __u32 access)
{
	if (!job)
		return 0;
#pragma nounroll
	for (int attempt = 0; attempt < WALK_ATTEMPTS; attempt++) {
		__u64 trail;

		job->walk.trail = 0;
		rule_code(job, vfsmount, dentry, access);
		trail = job->walk.trail;
		if (trail)
			path_walk(job, vfsmount, dentry);
		if (job->walk.trail == trail)
			return 0;
	}
	job_set(job, RULE_CANNOT_JUDGE, RULING_FIRM);
	return 0;
}

INLINE void put_script(struct job *job, struct linux_binprm *exec)
{
	if (POINTER(linux_binprm, exec, filename) != POINTER(linux_binprm, exec, interp))
		job_put_string(job, PART_SECOND, POINTER(linux_binprm, exec, filename));
}

/* Runs for the program, and again for each interpreter, with writers to the file shut out. */
SEC("lsm.s/bprm_check_security")
int BPF_PROG(exec_check, struct linux_binprm *exec)
{
	struct sandbox *sandbox = current_sandbox();
	struct file *file = exec->file;
	__u64 thread = bpf_get_current_pid_tgid(), head;
	struct job *job;
	__u8 yes = 1;

	if (!sandbox)
		return 0;
	job = job_begin(sandbox->cgroup, ACTION_EXEC);
	if (!job)
		return job_missing(sandbox->cgroup, ACTION_EXEC) ? -EACCES : 0;
	rule_code_unlocked(job, address_of(file->f_path.mnt), address_of(file->f_path.dentry),
			   ACCESS_EXEC);
	if (job_allowed(job) || (sandbox->audit && !job_firm(job)))
		digest_take(job, file);
	/* exec_done leaves a would-deny to us, so both go by the digest that could be kept. */
	if (sandbox->audit && job_allowed(job) && job->ruling.detail) {
		job->event.flags &= ~EVENT_DIGEST;
		digest_again(job, file);
	}
	rule_pin(job);

	head = address_of(exec) + OFFSET(linux_binprm, buf);
	if ((__u32)peek_word(head) == NETWORK32(0x7f454c46) && job_allowed(job)) {
		/* exec_done records it, with arguments that can be trusted. */
		bpf_map_update_elem(&loading, &thread, &yes, BPF_ANY);
		job_drop(job);
		return 0;
	}
	if ((__u16)peek_word(head) == bpf_htons(0x2321)) {
		job->event.flags |= EVENT_IS_SCRIPT;
		job_put(job, PART_SECOND, head, sizeof(exec->buf));
	} else {
		put_script(job, exec);
	}
	put_caller_args(job);
	return job_end(job) ? -EACCES : 0;
}

/* Too late for an errno, but the program has yet to run its first instruction. */
INLINE void stop_unrecorded(const struct sandbox *sandbox)
{
	if (sandbox->deny_on_loss)
		bpf_send_signal(9); /* SIGKILL */
}

/* The point of no return has passed, so this only records. */
SEC("lsm/bprm_committed_creds")
int BPF_PROG(exec_done, struct linux_binprm *exec)
{
	struct sandbox *sandbox = current_sandbox();
	struct file *file = exec->file;
	__u64 thread = bpf_get_current_pid_tgid();
	struct job *job;

	if (!sandbox)
		return 0;
	take_loading(thread);
	job = job_begin(sandbox->cgroup, ACTION_EXEC);
	if (!job) {
		count_lost(sandbox);
		stop_unrecorded(sandbox);
		return 0;
	}
	rule_code(job, address_of(file->f_path.mnt), address_of(file->f_path.dentry), ACCESS_EXEC);
	/* The target is the task's own program by now. A memfd has put its name there already. */
	if (!job->used) {
		job_put_text(job, PART_TARGET);
		job->event.parts[PART_EXE] = job->event.parts[PART_TARGET];
	}
	digest_again(job, file);
	if (sandbox->audit) {
		rule_pin(job);
		job->mute = 1;
	} else if (!job_allowed(job)) {
		/* It was allowed under the name that it had a moment ago. */
		job_set(job, RULE_CANNOT_JUDGE, RULING_ALLOW);
	}
	put_script(job, exec);
	put_stack_args(job, exec->p, exec->argc);
	if (job_end(job))
		stop_unrecorded(sandbox);
	return 0;
}

/*
 * Shared anonymous memory is a file too, and so is a private mapping of /dev/zero. A JIT's shared
 * mapping of a memfd is no more than those. A loader's is private, and a stream is the caller's.
 */
INLINE bool is_anonymous(const struct sandbox *sandbox, __u64 dentry, bool shared)
{
	const union {
		char text[8];
		__u64 word;
	} memfd = { "memfd:" }, mask = { "\xff\xff\xff\xff\xff\xff" };

	if (dentry_is_memory(dentry))
		return (peek_word(POINTER(dentry, dentry, d_name.name)) & mask.word) !=
			       memfd.word ||
		       (shared && !stream_access(sandbox, POINTER(dentry, dentry, d_inode)));
	return dentry_type(dentry) == S_IFCHR &&
	       PEEK(dentry, dentry, d_inode, i_rdev) == DEVICE(MEM_MAJOR, 5);
}

/* Pins aside: `file_mmap` checks those, and anything else that meets one is denied. */
__noinline int judge_mapping(__u64 cgroup, __u64 vfsmount, __u64 dentry, __u32 pins_follow)
{
	struct sandbox *sandbox = sandbox_find(cgroup);
	struct job *job = sandbox ? job_begin(cgroup, ACTION_MAP) : NULL;

	if (!job)
		return job_missing(cgroup, ACTION_MAP);
	rule_code(job, vfsmount, dentry, ACCESS_MAP);
	if (!pins_follow)
		rule_pin(job);
	job->record = pins_follow ? AUDIT_NONE : sandbox->audit_reads;
	job->mute = pins_follow;
	return job_end(job);
}

INLINE bool in_exec(void)
{
	struct task_struct *task = bpf_get_current_task_btf();

	/* libbpf's macro covers every size that a field can have, but has no default. */
	return BPF_CORE_READ_BITFIELD(task, in_execve); /* NOLINT(*uninitialized.Assign) */
}

/* An exec that failed leaves its thread in `loading`, and the next program is no loader. */
INLINE bool opening_program(void)
{
	struct task_struct *task = bpf_get_current_task_btf();

	/* 6.1 sets the flag before it opens the program, whose name alone comes from the caller. */
	if (bpf_core_field_exists(((struct filename *)0)->uptr) &&
	    POINTER(task_struct, task, nameidata, name, uptr))
		return true;
	return !in_exec();
}

/*
 * Programs and script interpreters are judged by exec_check. An ELF loader is judged when it is
 * mapped, but a denial that late kills the process, so it is judged here first where that is known.
 */
__noinline int judge_exec_open(__u64 cgroup, __u64 vfsmount, __u64 dentry)
{
	__u64 thread = bpf_get_current_pid_tgid();
	struct sandbox *sandbox = sandbox_find(cgroup);

	if (!take_loading(thread) || mount_is_internal(vfsmount) || opening_program() ||
	    (sandbox && cache_allows(sandbox, vfsmount, dentry, USE_LOADER)))
		return 0;
	return judge_mapping(cgroup, vfsmount, dentry, true);
}

/* What the kernel works out for its security modules, and fmod_ret comes before. */
INLINE bool reading_implies_code(struct file *file, unsigned long asked)
{
	return asked & PROT_READ &&
	       PEEK(task_struct, bpf_get_current_task(), personality) & READ_IMPLIES_EXEC &&
	       !(PEEK(file, file, f_path.mnt, mnt_flags) & MNT_NOEXEC);
}

SEC("lsm.s/mmap_file")
int BPF_PROG(file_mmap, struct file *file, unsigned long asked, unsigned long protection,
	     unsigned long flags)
{
	struct sandbox *sandbox;
	__u64 vfsmount, dentry;
	bool code, loading_elf;
	struct job *job;

	if (!file)
		return 0;
	code = setup.tracing ? asked & PROT_EXEC || reading_implies_code(file, asked)
			     : protection & PROT_EXEC;
	loading_elf = in_exec();
	/* A loader's data is mapped too, and nothing else asks whether it may be read. */
	sandbox = code || loading_elf ? current_sandbox() : NULL;
	if (!sandbox ||
	    (loading_elf &&
	     address_of(file) == POINTER(task_struct, bpf_get_current_task(), mm, exe_file)))
		return 0;
	vfsmount = address_of(file->f_path.mnt);
	dentry = address_of(file->f_path.dentry);
	/* fmod_ret has no `protection`, so the flags come in its place. */
	if (cache_allows_on_rereading(sandbox, vfsmount, dentry, code ? USE_CODE : USE_LOADER) ||
	    is_anonymous(sandbox, dentry, (setup.tracing ? protection : flags) & MAP_SHARED))
		return 0;
	job = job_begin(sandbox->cgroup, ACTION_MAP);
	if (!job)
		return job_missing(sandbox->cgroup, ACTION_MAP) ? -EACCES : 0;
	rule_code_unlocked(job, vfsmount, dentry, ACCESS_MAP);
	job->record = code ? sandbox->audit_reads : AUDIT_NONE;
	job->mute = !code;
	if (job_allowed(job) && job->ruling.detail) {
		digest_take(job, file);
		rule_pin(job);
	} else {
		cache_offer(job, sandbox, vfsmount, dentry, code ? USE_CODE : USE_LOADER);
	}
	return job_end(job) ? -EACCES : 0;
}

SEC("lsm/file_mprotect")
int BPF_PROG(file_mprotect, struct vm_area_struct *area, unsigned long asked,
	     unsigned long protection)
{
	__u64 file = POINTER(vm_area_struct, area, vm_file), vfsmount, dentry;
	struct sandbox *sandbox;

	if (!file || !(protection & PROT_EXEC) || area->vm_flags & VM_EXEC)
		return 0;
	sandbox = current_sandbox();
	if (!sandbox)
		return 0;
	vfsmount = POINTER(file, file, f_path.mnt);
	dentry = POINTER(file, file, f_path.dentry);
	/* A file of an overlay's layer, which remembers the path that it was opened by. */
	if (mount_is_internal(vfsmount) && !dentry_is_memory(dentry)) {
		if (!bpf_core_field_exists(((struct backing_file *)0)->user_path))
			return job_missing(sandbox->cgroup, ACTION_MAP) ? -EACCES : 0;
		vfsmount = POINTER(backing_file, file, user_path.mnt);
		dentry = POINTER(backing_file, file, user_path.dentry);
	}
	if (is_anonymous(sandbox, dentry, area->vm_flags & VM_MAYSHARE))
		return 0;
	return judge_mapping(sandbox->cgroup, vfsmount, dentry, false) ? -EACCES : 0;
}
