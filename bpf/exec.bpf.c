// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Starting programs, and mapping files as code. */
#include <linux/hash_info.h>
#include <linux/magic.h>
#include <linux/major.h>

#include "digest.h"
#include "exec.h"
#include "path.h"

#define PROT_EXEC 0x4
#define WALK_ATTEMPTS 8

/* Threads whose ELF program has passed, so that the next file they open for exec is its loader. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, __u64);
	__type(value, __u8);
} loading SEC(".maps");

INLINE __u64 modified_at(__u64 inode)
{
	if (bpf_core_field_exists(((struct inode *)0)->i_mtime_sec))
		return PEEK(inode, inode, i_mtime_sec) << 30 | PEEK(inode, inode, i_mtime_nsec);
	if (bpf_core_field_exists(((struct inode___before_6_11 *)0)->__i_mtime))
		return PEEK(inode___before_6_11, inode, __i_mtime.tv_sec) << 30 |
		       PEEK(inode___before_6_11, inode, __i_mtime.tv_nsec);
	return PEEK(inode___before_6_7, inode, i_mtime.tv_sec) << 30 |
	       PEEK(inode___before_6_7, inode, i_mtime.tv_nsec);
}

/* Whether every change to the filesystem's files passes this kernel's hooks on the same inode. */
INLINE bool is_local(__u64 magic)
{
	return magic == EXT4_SUPER_MAGIC || magic == XFS_SUPER_MAGIC ||
	       magic == BTRFS_SUPER_MAGIC || magic == TMPFS_MAGIC || magic == RAMFS_MAGIC ||
	       magic == F2FS_SUPER_MAGIC || magic == SQUASHFS_MAGIC ||
	       magic == EROFS_SUPER_MAGIC_V1;
}

INLINE void digest_copy(struct job *job, const struct digest *digest)
{
	__builtin_memcpy(job->event.digest, digest->sha256, DIGEST_SIZE);
	job->event.flags |= digest->flags;
}

/*
 * Puts the file's digest in the event; it may sleep. An exec shuts writers out, which makes the
 * digest worth keeping. A pin trusts a kept one only on a local filesystem.
 */
static __noinline void digest_take(struct job *job, struct file *file)
{
	struct inode *inode = file->f_inode;
	__u64 magic = inode->i_sb->s_magic, modified = modified_at(address_of(inode));
	struct digest *kept = bpf_inode_storage_get(&digests, inode, NULL, 0);
	int writers = inode->i_writecount.counter;
	/* Its maker's descriptor does not count as a writer, so it can change at any time. */
	bool memfd = inode->i_sb->s_flags & SB_KERNMOUNT;

	if (kept && !memfd && kept->flags & EVENT_DIGEST && kept->size == inode->i_size &&
	    kept->modified == modified && (is_local(magic) || !job->ruling.detail)) {
		digest_copy(job, kept);
		return;
	}
	if (writers > 0 ||
	    bpf_ima_file_hash(file, job->event.digest, DIGEST_SIZE) != HASH_ALGO_SHA256) {
		job->event.flags |= EVENT_DIGEST_UNSURE;
		bpf_inode_storage_delete(&digests, inode);
		return;
	}
	job->event.flags |= EVENT_DIGEST;
	/* A server can give other bytes when the program is paged in. */
	if (memfd || (!is_local(magic) && magic != OVERLAYFS_SUPER_MAGIC))
		job->event.flags |= EVENT_DIGEST_UNSURE;
	if (writers == 0)
		return;
	kept = bpf_inode_storage_get(&digests, inode, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!kept)
		return;
	__builtin_memcpy(kept->sha256, job->event.digest, DIGEST_SIZE);
	kept->size = inode->i_size;
	kept->modified = modified;
	kept->flags = job->event.flags & (EVENT_DIGEST | EVENT_DIGEST_UNSURE);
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
	struct digest *kept;
	struct job *job;

	if (!sandbox)
		return 0;
	bpf_map_delete_elem(&loading, &thread);
	job = job_begin(sandbox->cgroup, ACTION_EXEC);
	if (!job) {
		count_lost(sandbox);
		stop_unrecorded(sandbox);
		return 0;
	}
	rule_code(job, address_of(file->f_path.mnt), address_of(file->f_path.dentry), ACCESS_EXEC);
	kept = bpf_inode_storage_get(&digests, file->f_inode, NULL, 0);
	if (kept && kept->flags)
		digest_copy(job, kept);
	else
		job->event.flags |= EVENT_DIGEST_UNSURE;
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

/* Shared anonymous memory is a file too, and so is a private mapping of /dev/zero. */
INLINE bool is_anonymous(__u64 dentry)
{
	const union {
		char text[8];
		__u64 word;
	} memfd = { "memfd:" }, mask = { "\xff\xff\xff\xff\xff\xff" };

	if (dentry_is_memory(dentry))
		return (peek_word(POINTER(dentry, dentry, d_name.name)) & mask.word) != memfd.word;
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

	/* On 6.1 a map's error is not extended to 64 bits, and so is not negative. */
	if (bpf_map_delete_elem(&loading, &thread) != 0 || mount_is_internal(vfsmount) ||
	    opening_program())
		return 0;
	return judge_mapping(cgroup, vfsmount, dentry, true);
}

SEC("lsm.s/mmap_file")
int BPF_PROG(file_mmap, struct file *file, unsigned long asked, unsigned long protection)
{
	struct task_struct *task = bpf_get_current_task_btf();
	bool loading_elf = in_exec();
	struct sandbox *sandbox;
	struct job *job;

	/* A loader's data is mapped too, and nothing else asks whether it may be read. */
	if (!file || !(protection & PROT_EXEC || loading_elf))
		return 0;
	sandbox = current_sandbox();
	if (!sandbox || is_anonymous(address_of(file->f_path.dentry)))
		return 0;
	if (loading_elf && address_of(file) == POINTER(task_struct, task, mm, exe_file))
		return 0;
	job = job_begin(sandbox->cgroup, ACTION_MAP);
	if (!job)
		return job_missing(sandbox->cgroup, ACTION_MAP) ? -EACCES : 0;
	rule_code_unlocked(job, address_of(file->f_path.mnt), address_of(file->f_path.dentry),
			   ACCESS_MAP);
	if (job_allowed(job) && job->ruling.detail) {
		digest_take(job, file);
		rule_pin(job);
	}
	job->record = protection & PROT_EXEC ? sandbox->audit_reads : AUDIT_NONE;
	job->mute = !(protection & PROT_EXEC);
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
	if (is_anonymous(dentry))
		return 0;
	return judge_mapping(sandbox->cgroup, vfsmount, dentry, false) ? -EACCES : 0;
}
