// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * A container runtime, or systemd, sends a process into a sandbox to set a workload up, and that
 * process must not be confined yet. It is recognised by the struct file that it was executed from,
 * outside the sandbox. Its forks share that file, an exec replaces it, and no workload can obtain
 * it, so the trust ends exactly where the workload begins.
 */
#include "bpf/core/scope.h"

#define ALWAYS ((__u64)-1)

struct runtime {
	__u64 inode; /* tells this file from a later one that reuses its address */
	__u64 time;  /* of the exec; a runtime started before the sandbox is not trusted */
};

/*
 * The trusted runtimes, by the address of the struct file that each was executed from. Losing an
 * entry can only end the trust early.
 */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, __u64);
	__type(value, struct runtime);
} runtimes SEC(".maps");

/* Tasks that stay trusted across their current exec, since it does not start the workload. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1024);
	__type(key, __u64);
	__type(value, __u8);
} handovers SEC(".maps");

union text {
	char bytes[32];
	__u64 words[4];
};

/* Whether the string at `address` starts with the constant's first `size` bytes. */
INLINE bool starts_with(__u64 address, union text constant, __u32 size)
{
	union text found = {};

	bpf_probe_read_kernel(&found, size, (void *)address);
	return !((found.words[0] ^ constant.words[0]) | (found.words[1] ^ constant.words[1]) |
		 (found.words[2] ^ constant.words[2]));
}

#define STARTS_WITH(address, literal)                                                              \
	starts_with(address, (union text){ literal }, sizeof(literal) - 1)
#define EQUALS(address, literal) starts_with(address, (union text){ literal }, sizeof(literal))

INLINE __u64 name_of(__u64 file)
{
	return POINTER(file, file, f_path.dentry, d_name.name);
}

/* runc and crun may execute a sealed copy of themselves. */
__noinline int is_container_runtime(__u64 file)
{
	__u64 name = name_of(file);

	return EQUALS(name, "runc") || EQUALS(name, "crun") || STARTS_WITH(name, "runc.") ||
	       STARTS_WITH(name, "crun-") || STARTS_WITH(name, "memfd:runc_cloned") ||
	       STARTS_WITH(name, "memfd:crun_cloned");
}

INLINE void trust(__u64 file, __u64 time)
{
	struct runtime runtime = { POINTER(file, file, f_inode), time };

	bpf_map_update_elem(&runtimes, &file, &runtime, BPF_ANY);
}

INLINE bool runs_runtime(__u64 task, __u64 since)
{
	__u64 file = POINTER(task_struct, task, mm, exe_file);
	struct runtime *runtime = bpf_map_lookup_elem(&runtimes, &file);

	return runtime && runtime->time >= since &&
	       runtime->inode == POINTER(file, file, f_inode) &&
	       PEEK(file, file, f_flags) & OPEN_FOR_EXEC;
}

__noinline int task_is_runtime(__u64 task, __u64 since)
{
	struct task_struct *typed = (void *)task;
	__u64 key = task;

	return runs_runtime(task, since) && (!BPF_CORE_READ_BITFIELD_PROBED(typed, in_execve) ||
					     bpf_map_lookup_elem(&handovers, &key));
}

/*
 * Whether the runtime is executing its own next stage. A path is no proof, since a workload or its
 * image can choose where one leads. So this accepts only a descriptor under /proc/self, and only
 * while the process is still in the mount namespace of a parent outside the sandbox.
 */
__noinline int is_next_stage(__u64 exec, __u64 cgroup)
{
	__u64 task = bpf_get_current_task(), parent = POINTER(task_struct, task, real_parent);
	__u64 file = POINTER(linux_binprm, exec, file),
	      path = POINTER(linux_binprm, exec, filename);

	if (POINTER(task_struct, task, nsproxy, mnt_ns) !=
		    POINTER(task_struct, parent, nsproxy, mnt_ns) ||
	    cgroup_is_inside(POINTER(task_struct, parent, cgroups, dfl_cgrp), cgroup) ||
	    !STARTS_WITH(path, "/proc/self/"))
		return false;
	return is_container_runtime(file) || EQUALS(name_of(file), "systemd-executor");
}

/*
 * Whether systemd is executing `bailiff attach`, which it runs as ATTACHER_PATH before each start
 * of a unit.
 */
__noinline int is_attacher(__u64 exec)
{
	__u64 task = bpf_get_current_task(), parent = POINTER(task_struct, task, real_parent);
	__u64 own = POINTER(task_struct, task, mm, exe_file);

	/*
	 * A parent of pid 1 is not enough: it also adopts a container's init, whose image chooses
	 * where the path leads. So the task must be running systemd's own program too.
	 */
	return PEEK(task_struct, parent, tgid) == 1 &&
	       (own == POINTER(task_struct, parent, mm, exe_file) ||
		EQUALS(name_of(own), "systemd-executor")) &&
	       EQUALS(POINTER(linux_binprm, exec, filename), ATTACHER_PATH);
}

SEC("lsm/bprm_creds_for_exec")
int BPF_PROG(runtime_exec, struct linux_binprm *exec)
{
	struct sandbox *sandbox = enclosing_sandbox();
	__u64 task = bpf_get_current_task();

	/*
	 * Clear any stale entry, even for an outsider. This task may have the address of one that
	 * has ended, and its cgroup may be attached during this exec.
	 */
	if (bpf_map_lookup_elem(&handovers, &task))
		bpf_map_delete_elem(&handovers, &task);
	if (!sandbox || !sandbox->since)
		return 0;
	if (runs_runtime(task, sandbox->since) &&
	    (is_next_stage(address_of(exec), sandbox->cgroup) || is_attacher(address_of(exec))))
		bpf_map_update_elem(&handovers, &task, &(__u8){ 1 }, BPF_ANY);
	return 0;
}

SEC("lsm/bprm_committing_creds")
int BPF_PROG(runtime_start, struct linux_binprm *exec)
{
	__u64 now = bpf_ktime_get_boot_ns(), task = bpf_get_current_task();
	__u64 file = POINTER(task_struct, task, mm, exe_file);
	struct sandbox *sandbox = enclosing_sandbox();

	if (sandbox ? sandbox->since && bpf_map_lookup_elem(&handovers, &task)
		    : !PEEK(task_struct, task, cred, euid.val) && is_container_runtime(file))
		trust(file, now);
	else if (!sandbox && PEEK(task_struct, task, tgid) == 1 && EQUALS(name_of(file), "systemd"))
		trust(file, ALWAYS);
	else
		bpf_map_delete_elem(&runtimes, &file);
	return 0;
}

/* The agent runs this to trust a runtime that was executed before these programs could see it. */
SEC("syscall")
int trust_process(__s32 *proc_dir)
{
	__u64 inode = POINTER(file, current_file(*proc_dir), f_inode);
	__u64 pid = POINTER(proc_inode, inode - OFFSET(proc_inode, vfs_inode), pid);
	__u64 task = POINTER(pid, pid, tasks[PIDTYPE_PID].first) - OFFSET(task_struct, pid_links);
	__u64 file = POINTER(task_struct, task, mm, exe_file);

	if (!file)
		return 1;
	trust(file, ALWAYS);
	return 0;
}
