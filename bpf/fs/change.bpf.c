// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Making, removing and moving names, and changing what a file says about itself. */
#include <linux/magic.h>
#include <linux/major.h>

#include "bpf/core/digest.h"
#include "bpf/core/made.h"
#include "bpf/core/syscall.h"
#include "bpf/fs/file.h"

/* Larger than any architecture's kernel stack, and far smaller than its distance from the heap. */
#define STACK_SPAN (128 << 10)
#define RENAME_EXCHANGE 0x2
#define LOOKUP_DIRECTORY 0x2

enum move {
	MOVE_RENAME,
	MOVE_EXCHANGE,
	MOVE_LINK,
};

/*
 * A new user namespace fills the bounding set, and io_uring can keep those credentials after the
 * workload has given them up. Only an overlay that it mounted itself would look the same.
 */
INLINE bool may_pose_as_kernel(const struct sandbox *sandbox)
{
	return (sandbox->weakenings & (WEAK_USER_NAMESPACES | WEAK_MOUNT)) ==
		       WEAK_USER_NAMESPACES &&
	       !call_is_certain() &&
	       PEEK(task_struct, bpf_get_current_task(), cred, user_ns, level) > 0;
}

/* An ACL can give the group the right to run a file, so attributes count once it has either bit. */
INLINE bool change_sets_id(__u64 dentry, __u32 action, __u32 mode)
{
	__u32 before = PEEK(dentry, dentry, d_inode, i_mode);

	return mode_sets_id(mode) || mode & S_ISGID & ~before ||
	       (action == ACTION_XATTR && before & (S_ISUID | S_ISGID));
}

/* The rest of a creation's job. Returns 0 or the errno. */
INLINE int end_creation(struct job *job, const struct sandbox *sandbox, __u64 dentry, __u32 mode)
{
	if (mode & NAME_MAY_EXIST && !job_allowed(job)) {
		job_drop(job);
		return ESTALE;
	}
	if (mode & OPEN_FOLLOWS && open_records_creation(sandbox, dentry))
		job->record = AUDIT_NONE;
	if (!(mode & BY_OPEN) && (job_allowed(job) || sandbox->audit) && !job_asks_if_made(job) &&
	    job_is_noted(job))
		made_expect(dentry);
	return job_end(job) ? EACCES : 0;
}

/* With `anywhere` there is no mount. Each program is verified with only the way that it takes. */
INLINE int change_by(__u64 cgroup, __u64 vfsmount, __u64 dentry, __u32 action, __u32 mode,
		     const bool anywhere)
{
	struct sandbox *sandbox = sandbox_find(cgroup);
	bool creates = !anywhere && action == ACTION_CREATE;
	__u32 type = mode & S_IFMT;
	struct job *job;

	if (!sandbox)
		return EACCES;
	if (anywhere ? dentry_is_memory(dentry) : mount_is_internal(vfsmount))
		return judge_pathless(sandbox, dentry, action, OPEN_WRITE) ? EACCES : 0;
	if (anywhere && acting_for_kernel() && !may_pose_as_kernel(sandbox))
		return 0;
	job = job_begin(cgroup, action);
	if (!job)
		return job_missing(cgroup, action) ? EACCES : 0;
	if (!type)
		type = dentry_type(dentry);
	if (anywhere)
		path_rule_anywhere(job, dentry, ACCESS_WRITE, type == S_IFDIR);
	else
		path_rule(job, vfsmount, dentry, ACCESS_WRITE, type == S_IFDIR);
	if (creates)
		rule_new_name(job, dentry, ACCESS_WRITE);
	if (type != S_IFDIR && change_sets_id(dentry, action, mode))
		rule_set_id(job, sandbox);
	if (type == S_IFCHR &&
	    DEVICE_MAJOR(PEEK(dentry, dentry, d_inode, i_rdev)) == UNIX98_PTY_SLAVE_MAJOR) {
		if (is_own_terminal(cgroup, dentry))
			job_set(job, RULE_OWN_TERMINAL, RULING_ALLOW);
		else
			job_set(job, RULE_FOREIGN_TERMINAL, 0);
	} else if (action != ACTION_TIMES) {
		rule_device_change(job, sandbox, type);
	}
	rule_stream_reason(job, dentry);
	job->record = sandbox->audit_writes;
	if (creates)
		return end_creation(job, sandbox, dentry, mode);
	return job_end(job) ? EACCES : 0;
}

__noinline int judge_change(__u64 cgroup, __u64 vfsmount, __u64 dentry, __u32 action, __u32 mode)
{
	return change_by(cgroup, vfsmount, dentry, action, mode, false);
}

__noinline int judge_attribute(__u64 cgroup, __u64 dentry, __u32 action, __u32 mode)
{
	return change_by(cgroup, 0, dentry, action, mode, true);
}

/* For the hooks that the kernel gives no mount. */
INLINE int hook_attribute(const struct dentry *dentry, enum action action)
{
	struct sandbox *sandbox = current_sandbox();

	return sandbox && judge_attribute(sandbox->cgroup, address_of(dentry), action, 0) ? -EACCES
											  : 0;
}

/* Rules on one end of a move. Returns with the job's `standing` set for a directory. */
__noinline int rule_move_end(struct job *job, __u64 vfsmount, __u64 dentry, __u32 type, __u32 part)
{
	struct sandbox *sandbox = job ? sandbox_find(job->event.cgroup) : NULL;
	struct ruling ruling;

	if (!sandbox)
		return 0;
	path_rule(job, vfsmount, dentry, ACCESS_WRITE, type == S_IFDIR);
	if (part == PART_SECOND && !dentry_type(dentry))
		rule_new_name(job, dentry, ACCESS_WRITE);
	rule_device_change(job, sandbox, dentry_type(dentry));
	job_put_text(job, part);
	job->record = sandbox->audit_writes;
	job->standing = 0;
	if (type != S_IFDIR)
		return 0;
	ruling = job->ruling;
	job_rule(job, ACCESS_MOVE);
	job->standing = job->ruling.detail;
	if (job_firm(job))
		job_set(job, RULE_OWN_STATE, RULING_FIRM);
	else
		job->ruling = ruling;
	return 0;
}

/* Of two rulings on one move, the graver stands. */
INLINE int gravity(struct ruling ruling)
{
	if (ruling.flags & RULING_ALLOW)
		return 0;
	if (ruling.flags & RULING_FIRM)
		return 3;
	return ruling.rule == RULE_PROTECTED_BENEATH ? 1 : 2;
}

/* Both ends lie on one mount: the kernel has seen to that. */
INLINE void rule_move(struct job *job, __u64 vfsmount, __u64 from, __u64 to)
{
	__u32 type = dentry_type(from), standing;
	struct ruling source;

	job->used = 0;
	rule_move_end(job, vfsmount, from, type, PART_TARGET);
	source = job->ruling;
	standing = job->standing;
	rule_move_end(job, vfsmount, to, type, PART_SECOND);
	if (!(source.flags & RULING_ALLOW) && !job_firm(job))
		job->ruling = source;
	if (job_allowed(job) && standing != job->standing)
		job_set(job, RULE_PROTECTED_BENEATH, 0);
}

INLINE void note_moved(__u64 cgroup, __u64 dentry)
{
	if (dentry_type(dentry) != S_IFDIR)
		made_note(cgroup, POINTER(dentry, dentry, d_inode));
}

/* Returns 0 or the errno. */
__noinline int judge_move(__u64 cgroup, __u64 vfsmount, __u64 from, __u64 to, __u32 move)
{
	enum action action = move == MOVE_LINK ? ACTION_LINK : ACTION_RENAME;
	struct job *job = job_begin(cgroup, action);
	struct ruling back = { .flags = RULING_ALLOW };
	int error;

	if (!job)
		return job_missing(cgroup, action) ? EACCES : 0;
	/* The kernel asks once for an exchange, though what goes back may be a directory. */
	if (move == MOVE_EXCHANGE) {
		rule_move(job, vfsmount, to, from);
		back = job->ruling;
	}
	rule_move(job, vfsmount, from, to);
	if (gravity(back) > gravity(job->ruling))
		job->ruling = back;
	/* The workload could read and write the file by its old name, so it is as good as made. */
	if (job->event.flags & EVENT_MADE && job_allowed(job)) {
		note_moved(cgroup, from);
		if (move == MOVE_EXCHANGE)
			note_moved(cgroup, to);
	}
	/* EXDEV makes mv copy instead, and then each file is judged. */
	error = job->ruling.rule == RULE_PROTECTED_BENEATH ? EXDEV : EACCES;
	return job_end(job) ? error : 0;
}

INLINE int hook_move(const struct path *dir, struct dentry *from, struct dentry *to, enum move move)
{
	struct sandbox *sandbox = current_sandbox();
	int error;

	if (!sandbox)
		return 0;
	error = judge_move(sandbox->cgroup, address_of(dir->mnt), address_of(from), address_of(to),
			   move);
	return hook_errno(error);
}

SEC("lsm/path_rename")
int BPF_PROG(file_rename, const struct path *old_dir, struct dentry *from, const struct path *dir,
	     struct dentry *to, unsigned int flags)
{
	return hook_move(dir, from, to, flags & RENAME_EXCHANGE ? MOVE_EXCHANGE : MOVE_RENAME);
}

SEC("lsm/path_link")
int BPF_PROG(file_link, struct dentry *from, const struct path *dir, struct dentry *to)
{
	return hook_move(dir, from, to, MOVE_LINK);
}

/* Whether the open that is under way will be tried again, should it fail with ESTALE. */
INLINE bool is_first_try(__u32 flags)
{
	/* LOOKUP_OPEN and LOOKUP_CREATE without LOOKUP_REVAL, as numbered before 6.15 and since. */
	return (flags & 0x320) == 0x300 || (flags & 0x303a0) == 0x30000;
}

/* What the current task's lookup says of a creation. Only an open's lasts until then. */
INLINE __u32 open_under_way(void)
{
	__u64 lookup = POINTER(task_struct, bpf_get_current_task(), nameidata);
	__u32 flags = PEEK(nameidata, lookup, flags);

	if (!lookup)
		return 0;
	/* With O_DIRECTORY, 6.1 makes the file and then fails. */
	return BY_OPEN | (is_first_try(flags) ? NAME_MAY_EXIST : 0) |
	       (flags & LOOKUP_DIRECTORY ? 0 : OPEN_FOLLOWS);
}

/*
 * O_CREAT asks this before the kernel knows whether the name exists, and heeds the answer only if
 * it does not. So a denial waits for the second try, which comes only then. In /proc, where
 * `>/dev/stdout` leads, it always asks, and nothing can be made.
 */
SEC("lsm/path_mknod")
int BPF_PROG(file_mknod, const struct path *dir, struct dentry *dentry, unsigned short mode)
{
	if (dentry->d_sb->s_magic == PROC_SUPER_MAGIC)
		return 0;
	return hook_change(address_of(dir->mnt), dentry, ACTION_CREATE, mode | open_under_way());
}

SEC("lsm/path_mkdir")
int BPF_PROG(file_mkdir, const struct path *dir, struct dentry *dentry)
{
	return hook_change(address_of(dir->mnt), dentry, ACTION_CREATE, S_IFDIR);
}

SEC("lsm/path_symlink")
int BPF_PROG(file_symlink, const struct path *dir, struct dentry *dentry)
{
	return hook_change(address_of(dir->mnt), dentry, ACTION_CREATE, 0);
}

SEC("lsm/path_unlink")
int BPF_PROG(file_unlink, const struct path *dir, struct dentry *dentry)
{
	return hook_change(address_of(dir->mnt), dentry, ACTION_REMOVE, 0);
}

SEC("lsm/path_rmdir")
int BPF_PROG(file_rmdir, const struct path *dir, struct dentry *dentry)
{
	return hook_change(address_of(dir->mnt), dentry, ACTION_REMOVE, 0);
}

/*
 * Only truncate(2) is judged here: O_TRUNC is judged at the open, and ftruncate(2) needs a
 * descriptor that may write already. 6.1 sends those two this way as well, with a path that is
 * part of an open file, where truncate(2)'s is on the stack.
 */
SEC("lsm/path_truncate")
int BPF_PROG(file_truncate, const struct path *path)
{
	__u64 stack = POINTER(task_struct, bpf_get_current_task(), stack);

	if (address_of(path) - stack < STACK_SPAN &&
	    hook_change(address_of(path->mnt), path->dentry, ACTION_TRUNCATE, 0))
		return -EACCES;
	digest_forget(path->dentry->d_inode);
	return 0;
}

SEC("lsm/path_chmod")
int BPF_PROG(file_chmod, const struct path *path, unsigned short mode)
{
	return hook_change(address_of(path->mnt), path->dentry, ACTION_CHMOD, mode & ~S_IFMT);
}

SEC("lsm/path_chown")
int BPF_PROG(file_chown, const struct path *path)
{
	return hook_change(address_of(path->mnt), path->dentry, ACTION_CHOWN, 0);
}

/* Mode, owner and size come this way too, but have hooks of their own that know the mount. */
INLINE int hook_times(struct dentry *dentry, struct iattr *change)
{
	if (!(change->ia_valid & (ATTR_TIMES_SET | ATTR_TOUCH)))
		return 0;
	return hook_attribute(dentry, ACTION_TIMES);
}

/* The agent loads the one of these two that fits the kernel. */
SEC("lsm/inode_setattr")
int BPF_PROG(file_times, void *idmap, struct dentry *dentry, struct iattr *change)
{
	return hook_times(dentry, change);
}

SEC("lsm/inode_setattr")
int BPF_PROG(file_times_old, struct dentry *dentry, struct iattr *change)
{
	return hook_times(dentry, change);
}

INLINE bool names_capabilities(__u64 name)
{
	const union {
		char text[24];
		__u64 words[3];
	} wanted = { "security.capability" };

	return peek_word(name) == wanted.words[0] && peek_word(name + WORD) == wanted.words[1] &&
	       (__u32)peek_word(name + 2 * WORD) == wanted.words[2];
}

/* File capabilities do what set-user-id does. */
SEC("lsm/inode_setxattr")
int BPF_PROG(file_set_xattr, void *idmap, struct dentry *dentry, const char *name)
{
	struct sandbox *sandbox = current_sandbox();

	if (!sandbox)
		return 0;
	return hook_errno(judge_attribute(sandbox->cgroup, address_of(dentry), ACTION_XATTR,
					  names_capabilities(address_of(name)) ? S_ISUID : 0));
}

SEC("lsm/inode_removexattr")
int BPF_PROG(file_drop_xattr, void *idmap, struct dentry *dentry)
{
	return hook_attribute(dentry, ACTION_XATTR);
}

SEC("lsm/inode_set_acl")
int BPF_PROG(file_set_acl, void *idmap, struct dentry *dentry)
{
	return hook_attribute(dentry, ACTION_XATTR);
}

SEC("lsm/inode_remove_acl")
int BPF_PROG(file_drop_acl, void *idmap, struct dentry *dentry)
{
	return hook_attribute(dentry, ACTION_XATTR);
}

SEC("lsm/inode_file_setattr")
int BPF_PROG(file_set_flags, struct dentry *dentry)
{
	__u32 type = dentry_type(address_of(dentry));
	struct call call;

	/* An ioctl on one of these was judged a moment ago, with its mount. */
	call_read(&call);
	if (call_is(&call, CALL_IOCTL) && (type == S_IFREG || type == S_IFDIR))
		return 0;
	return hook_attribute(dentry, ACTION_FLAGS);
}
