// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Opening files and directories. */
#include <linux/capability.h>
#include <linux/fcntl.h>
#include <linux/magic.h>
#include <linux/major.h>

#include "bpf/core/digest.h"
#include "bpf/core/made.h"
#include "bpf/core/path_cache.h"
#include "bpf/fs/exec.h"
#include "bpf/fs/file.h"
#include "bpf/task/process.h"

/* Whether a standard stream is this very file, open with at least this access. */
__noinline int is_own_stream(__u64 inode, __u32 how)
{
	__u32 needed = (how & OPEN_READ ? FMODE_READ : 0) | (how & OPEN_WRITE ? FMODE_WRITE : 0);

#pragma nounroll
	for (__u32 fd = 0; fd < STREAM_COUNT; fd++) {
		__u64 file = current_file(fd);

		if (POINTER(file, file, f_inode) == inode &&
		    (PEEK(file, file, f_mode) & needed) == needed)
			return 1;
	}
	return 0;
}

__noinline int stream_access(const struct sandbox *sandbox, __u64 inode)
{
	__u64 number = PEEK(inode, inode, i_ino);
	__u32 device = PEEK(inode, inode, i_sb, s_dev), given = 0;

	if (!sandbox)
		return OPEN_READ;
#pragma unroll
	for (int i = 0; i < STREAM_COUNT; i++) {
		const struct stream *stream = &sandbox->streams[i];

		if (stream->inode == number && stream->device == device)
			given |= stream->readable * OPEN_READ | stream->writable * OPEN_WRITE;
	}
	return given;
}

/* Streams come from the caller's mount namespace, where no path of the workload's leads. */
__noinline int rule_stream_reason(struct job *job, __u64 dentry)
{
	__u64 inode = POINTER(dentry, dentry, d_inode);

	if (job && job->ruling.rule == RULE_PATH_UNREACHABLE && inode && is_own_stream(inode, 0))
		job_set(job, RULE_STREAM_ACCESS, 0);
	return 0;
}

/* A disk or a console is a way round every other rule, so a path rule alone opens neither. */
__noinline int rule_device_open(struct job *job, const struct sandbox *sandbox, __u64 dentry)
{
	__u32 device = PEEK(dentry, dentry, d_inode, i_rdev), major = DEVICE_MAJOR(device);
	bool block = dentry_type(dentry) == S_IFBLK;

	if (!job || !sandbox)
		return 0;
	if (!block && major == UNIX98_PTY_SLAVE_MAJOR) {
		__u64 controlling = POINTER(task_struct, bpf_get_current_task(), signal, tty);

		if (is_own_terminal(sandbox->cgroup, dentry) ||
		    (controlling && controlling == POINTER(dentry, dentry, d_fsdata)))
			job_set(job, RULE_OWN_TERMINAL, RULING_ALLOW);
		else
			job_set(job, RULE_FOREIGN_TERMINAL, 0);
	} else if (job_allowed(job) && !(sandbox->weakenings & WEAK_DEVICES) &&
		   (block || major == TTY_MAJOR || major == VCS_MAJOR ||
		    major == SCSI_GENERIC_MAJOR || device == DEVICE(TTYAUX_MAJOR, 1))) {
		job_set(job, RULE_DEVICE, 0);
	}
	return 0;
}

INLINE __u32 use_of(__u32 type, __u32 action, __u32 how)
{
	return type << 4 | action << 8 | how;
}

/* With `anywhere` there is no mount. Each program is verified with only the way that it takes. */
INLINE int open_by(__u64 cgroup, __u64 vfsmount, __u64 dentry, __u32 action, __u32 how,
		   const bool anywhere, const bool remember)
{
	struct sandbox *sandbox = sandbox_find(cgroup);
	__u64 inode = POINTER(dentry, dentry, d_inode);
	__u32 type = PEEK(inode, inode, i_mode) & S_IFMT, access;
	struct job *job;

	if (!sandbox)
		return 1;
	if (type == S_IFREG && PEEK(inode, inode, i_sb, s_magic) == MQUEUE_MAGIC)
		return judge_queue(cgroup, dentry);
	if (!anywhere && mount_is_internal(vfsmount))
		return judge_pathless(sandbox, dentry, action, how);
	job = job_begin(cgroup, action);
	if (!job)
		return job_missing(cgroup, action);
	access = how & (OPEN_WRITE | OPEN_CREATED) ? ACCESS_WRITE
		 : type == S_IFDIR                 ? ACCESS_LIST
						   : ACCESS_READ;
	if (anywhere)
		path_rule_anywhere(job, dentry, access, type == S_IFDIR);
	else
		path_rule(job, vfsmount, dentry, access, type == S_IFDIR);
	if (remember && how & OPEN_NEW && job_asks_if_made(job)) {
		rule_new_name(job, dentry, access);
		if (!job_asks_if_made(job))
			made_note(cgroup, inode);
	}
	if (how & OPEN_SET_ID)
		rule_set_id(job, sandbox);
	if (type_is_device(type) && !job_firm(job))
		rule_device_open(job, sandbox, dentry);
	if (!job_allowed(job) && !job_firm(job) && is_own_stream(inode, how))
		job_set(job, RULE_OWN_STREAM, RULING_ALLOW);
	rule_stream_reason(job, dentry);
	job->record = access == ACCESS_WRITE ? sandbox->audit_writes : sandbox->audit_reads;
	if (how & OPEN_CREATED) {
		job->record = open_records_creation(sandbox, dentry) ? job->record : AUDIT_NONE;
		job->mute = 1;
	} else if (remember && (type == S_IFREG || type == S_IFDIR)) {
		cache_offer(job, sandbox, vfsmount, dentry, use_of(type, action, how));
	}
	return job_end(job);
}

__noinline int judge_open(__u64 cgroup, __u64 vfsmount, __u64 dentry, __u32 action, __u32 how)
{
	return open_by(cgroup, vfsmount, dentry, action, how, false, true);
}

__noinline int judge_watch(__u64 cgroup, __u64 vfsmount, __u64 dentry)
{
	return open_by(cgroup, vfsmount, dentry, ACTION_WATCH, OPEN_READ, false, false);
}

__noinline int judge_received(__u64 cgroup, __u64 dentry, __u32 how)
{
	return open_by(cgroup, 0, dentry, how & OPEN_WRITE ? ACTION_WRITE : ACTION_READ, how, true,
		       false);
}

/* What an open that may write or make a regular file does besides. */
__noinline int open_effects(__u64 file, __u64 capabilities)
{
	__u64 inode = POINTER(file, file, f_inode);
	__u32 flags = PEEK(file, file, f_flags), mode = PEEK(inode, inode, i_mode), how = 0;

	if (flags & __O_TMPFILE)
		return OPEN_NEW | (mode & (S_ISUID | S_ISGID) ? OPEN_SET_ID : 0);
	if (PEEK(file, file, f_mode) & FMODE_CREATED)
		how = OPEN_CREATED;
	/* A write takes the bits off, but not one through a mapping, or with CAP_FSETID. */
	if (mode_sets_id(mode) &&
	    ((flags & O_ACCMODE) == O_RDWR || (flags & O_WRONLY && capabilities & 1 << CAP_FSETID)))
		how |= OPEN_SET_ID;
	if (flags & O_CREAT && !PEEK(inode, inode, i_size) &&
	    (how & OPEN_CREATED || !tells_creation(PEEK(inode, inode, i_sb, s_magic))))
		how |= OPEN_NEW;
	return how;
}

INLINE int hook_open(struct file *file, __u32 flags)
{
	__u32 action = ACTION_READ, how = 0, type;
	struct sandbox *sandbox;
	struct dentry *dentry;
	struct inode *inode;
	__u64 vfsmount;

	/* Access mode 3 opens for neither reading nor writing, and needs the right to both. */
	if (flags & (O_ACCMODE | O_TRUNC)) {
		how = OPEN_WRITE;
		action = flags & O_ACCMODE ? ACTION_WRITE : ACTION_TRUNCATE;
	}
	sandbox = current_sandbox();
	if (!sandbox)
		return 0;
	vfsmount = address_of(file->f_path.mnt);
	dentry = file->f_path.dentry;
	inode = file->f_inode;
	/* On 6.1 overlayfs opens the real file under the path that was just judged. */
	if (inode != dentry->d_inode)
		return 0;
	if (flags & OPEN_FOR_EXEC)
		return judge_exec_open(sandbox->cgroup, vfsmount, address_of(dentry)) ? -EACCES : 0;
	type = inode->i_mode & S_IFMT;
	if ((flags & O_ACCMODE) != O_WRONLY)
		how |= OPEN_READ;
	if (flags & (O_ACCMODE | O_CREAT) && type == S_IFREG)
		how |= open_effects(address_of(file), sandbox->capabilities);
	if (flags & __O_TMPFILE || how & OPEN_CREATED)
		action = ACTION_CREATE;
	else if (type == S_IFDIR)
		action = ACTION_LIST;
	/* An overlay opens each file again in its layer, where there is no path to remember. */
	if (!mount_is_internal(vfsmount) &&
	    cache_allows(sandbox, vfsmount, address_of(dentry), use_of(type, action, how)))
		return 0;
	return judge_open(sandbox->cgroup, vfsmount, address_of(dentry), action, how) ? -EACCES : 0;
}

SEC("lsm/file_open")
int BPF_PROG(file_open, struct file *file)
{
	__u32 flags = file->f_flags;

	if (hook_open(file, flags))
		return -EACCES;
	if (flags & (O_ACCMODE | O_TRUNC)) {
		digest_forget(file->f_inode);
		made_forget(address_of(file->f_inode));
	}
	return 0;
}

/* A watch reports the names in a directory, and when a file is used. */
SEC("lsm/path_notify")
int BPF_PROG(file_watch, const struct path *path)
{
	struct sandbox *sandbox = current_sandbox();

	if (!sandbox)
		return 0;
	return judge_watch(sandbox->cgroup, address_of(path->mnt), address_of(path->dentry))
		       ? -EACCES
		       : 0;
}
