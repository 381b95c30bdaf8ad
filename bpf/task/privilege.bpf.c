// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Capabilities, and what process.allow names. A root workload keeps its capabilities and is
 * refused their use here: the kernel would refuse one that it lacked before any hook could log it.
 */
#include <linux/capability.h>

#include "bpf/core/operation.h"
#include "bpf/core/syscall.h"
#include "bpf/task/process.h"

#define BIT(number) (1ull << (number))

/*
 * The kernel tests for these whenever a file's mode refuses, a write might clear set-uid, or memory
 * is locked, and carries on without them. So their denials are expected.
 */
#define ROUTINE_CAPABILITIES                                                                       \
	(BIT(CAP_DAC_OVERRIDE) | BIT(CAP_DAC_READ_SEARCH) | BIT(CAP_FSETID) | BIT(CAP_IPC_LOCK))
/* The lowest vm.mmap_min_addr that distributions ship. */
#define LOW_ADDRESS_LIMIT 32768
#define RTM_NEWLINK 16

__noinline int weakening_behind(int capability)
{
	struct call call;

	if (capability == CAP_SYS_MODULE)
		return WEAK_MODULES;
	if (capability == CAP_BPF)
		return WEAK_BPF;
	if (capability != CAP_SYS_ADMIN && capability != CAP_SYS_CHROOT)
		return 0;
	call_read(&call);
	if (call_is(&call, CALL_UNSHARE) || call_is(&call, CALL_SETNS) ||
	    call_is(&call, CALL_CLONE) || call.number == CALL_CLONE3)
		return WEAK_NAMESPACES;
	if (capability == CAP_SYS_CHROOT)
		return WEAK_CHROOT;
	if (call_is(&call, CALL_MOUNT) || call_is(&call, CALL_UMOUNT) ||
	    call_is(&call, CALL_OLD_UMOUNT) || call_is(&call, CALL_PIVOT_ROOT) ||
	    (call.number >= CALL_OPEN_TREE && call.number <= CALL_FSPICK) ||
	    call.number == CALL_MOUNT_SETATTR || call.number == CALL_OPEN_TREE_ATTR)
		return WEAK_MOUNT;
	/* Debian's kernels ask this before their hook runs. */
	return call_is(&call, CALL_PERF_EVENT_OPEN) ? WEAK_PERF : 0;
}

/* `ip link` begins by asking for a link with no name and no number, to see what error it gets. */
INLINE bool asks_for_blank_link(const struct call *call)
{
	struct {
		__u32 size;
		__u16 type, flags;
		__u32 sequence, port;
		__u64 link[2];
	} request;

	return call_is(call, CALL_SENDTO) && call->args[2] == sizeof(request) &&
	       bpf_probe_read_user(&request, sizeof(request), (void *)call->args[1]) == 0 &&
	       request.type == RTM_NEWLINK && !request.link[0] && !request.link[1];
}

/*
 * Whether the capability is only being tested for, although CAP_OPT_NOAUDIT does not say so. Such a
 * denial is expected.
 */
__noinline int is_probe(int capability)
{
	struct call call;

	call_read(&call);
	switch (capability) {
	case CAP_KILL:
		return call_is(&call, CALL_KILL) && (!(int)call.args[0] || !(int)call.args[1]);
	case CAP_SYS_PTRACE: /* a look at another user's entries in /proc */
		return !call_is(&call, CALL_PTRACE) && !call_is(&call, CALL_PROCESS_VM_READV) &&
		       !call_is(&call, CALL_PROCESS_VM_WRITEV) && call.number != CALL_PIDFD_GETFD;
	case CAP_SYS_RESOURCE: /* which limits a new queue is to have */
		return call_is(&call, CALL_MQ_OPEN);
	case CAP_NET_ADMIN:
		return asks_for_blank_link(&call);
	case CAP_PERFMON: /* how strict the verifier is to be */
		return call_is(&call, CALL_BPF);
	case CAP_SYS_ADMIN: /* in place of a narrower one that was just refused */
		return call_is(&call, CALL_BPF) || call_is(&call, CALL_SYSLOG);
	default:
		return 0;
	}
}

__noinline int judge_capability(const struct sandbox *sandbox, __u64 cred, __u32 capability,
				__u32 probe)
{
	struct decision decision = { .action = ACTION_CAPABILITY, .numbers = { capability } };

	if (!sandbox)
		return 1;
	/* In a user namespace of its own making, a capability reaches nothing outside. */
	if (sandbox->weakenings & WEAK_USER_NAMESPACES && PEEK(cred, cred, user_ns, level) > 0)
		return 0;
	if (sandbox->capabilities & BIT(capability & 63)) {
		if (probe)
			return 0;
		decision.rule = RULE_CAPABILITY;
		decision.flags = RULING_ALLOW;
	} else if (probe || ROUTINE_CAPABILITIES & BIT(capability & 63) || is_probe(capability)) {
		decision.flags = RULING_QUIET;
	}
	return decide(sandbox->cgroup, &decision);
}

/* The maker of a user namespace sets it up from outside: its other namespaces, and its id maps. */
INLINE bool sets_up_user_namespace(const struct sandbox *sandbox, __u64 cred, __u64 ns,
				   int capability)
{
	return capability == CAP_SYS_ADMIN && sandbox->weakenings & WEAK_USER_NAMESPACES &&
	       PEEK(user_namespace, ns, level) > 0 &&
	       PEEK(user_namespace, ns, owner.val) == PEEK(cred, cred, euid.val);
}

INLINE bool is_calling_bpf(void)
{
	struct call call;

	call_read(&call);
	return call_is(&call, CALL_BPF) && call_is_certain();
}

SEC("lsm/capable")
int BPF_PROG(capability_use, const struct cred *cred, struct user_namespace *ns, int capability,
	     unsigned int options)
{
	struct sandbox *sandbox = current_sandbox();
	int weakening;
	bool probe;

	/* setuid() asks even when nothing would change; the hooks below see whether it does. */
	if (!sandbox || options & CAP_OPT_INSETID)
		return 0;
	if (setup.tracing && lacks_capability(address_of(cred), address_of(ns), capability))
		return 0;
	if (address_of(cred) == POINTER(task_struct, bpf_get_current_task(), cred) &&
	    acting_for_kernel())
		return 0;
	weakening = weakening_behind(capability);
	/* bpf(2) has a hook of its own, which 6.1 reaches only after asking this. */
	if (weakening == WEAK_BPF && is_calling_bpf())
		return 0;
	if (weakening && decide_weakening(sandbox, weakening))
		return -EPERM;
	/*
	 * Allowing the operation under process.allow also gives the capability, for this call
	 * alone. `perf` is the exception, since its capability would permit uprobes too.
	 */
	if (weakening && weakening != WEAK_PERF && call_is_certain())
		return 0;
	if (sets_up_user_namespace(sandbox, address_of(cred), address_of(ns), capability))
		return 0;
	probe = options & CAP_OPT_NOAUDIT;
	return judge_capability(sandbox, address_of(cred), capability, probe) ? -EPERM : 0;
}

/* The hook above is not asked about this use of a capability. */
SEC("lsm/mmap_addr")
int BPF_PROG(capability_map, unsigned long address)
{
	struct sandbox *sandbox = address < LOW_ADDRESS_LIMIT ? current_sandbox() : NULL;
	__u64 cred;

	if (!sandbox)
		return 0;
	cred = POINTER(task_struct, bpf_get_current_task(), cred);
	if (!(peek_word(cred + OFFSET(cred, cap_effective)) & BIT(CAP_SYS_RAWIO)))
		return 0;
	return judge_capability(sandbox, 0, CAP_SYS_RAWIO, false) ? -EPERM : 0;
}

#define HAS_ID(old, id, real, effective, saved, fs)                                                \
	((id) == (old)->real.val || (id) == (old)->effective.val || (id) == (old)->saved.val ||    \
	 (id) == (old)->fs.val)
#define KEEPS_IDS(new, old, real, effective, saved, fs)                                            \
	(HAS_ID(old, (new)->real.val, real, effective, saved, fs) &&                               \
	 HAS_ID(old, (new)->effective.val, real, effective, saved, fs) &&                          \
	 HAS_ID(old, (new)->saved.val, real, effective, saved, fs) &&                              \
	 HAS_ID(old, (new)->fs.val, real, effective, saved, fs))

INLINE int hook_identity(const struct cred *old, __u32 capability)
{
	struct sandbox *sandbox = current_sandbox();

	return sandbox && judge_capability(sandbox, address_of(old), capability, false) ? -EPERM
											: 0;
}

SEC("lsm/task_fix_setuid")
int BPF_PROG(identity_user, struct cred *new, const struct cred *old)
{
	return KEEPS_IDS(new, old, uid, euid, suid, fsuid) ? 0 : hook_identity(old, CAP_SETUID);
}

SEC("lsm/task_fix_setgid")
int BPF_PROG(identity_group, struct cred *new, const struct cred *old)
{
	return KEEPS_IDS(new, old, gid, egid, sgid, fsgid) ? 0 : hook_identity(old, CAP_SETGID);
}

SEC("lsm/task_fix_setgroups")
int BPF_PROG(identity_groups, struct cred *new, const struct cred *old)
{
	return hook_identity(old, CAP_SETGID);
}

INLINE int hook_weakening(enum weakening weakening)
{
	struct sandbox *sandbox = current_sandbox();

	return sandbox && decide_weakening(sandbox, weakening) ? -EPERM : 0;
}

SEC("lsm/userns_create")
int BPF_PROG(user_namespace)
{
	return hook_weakening(WEAK_USER_NAMESPACES);
}

/* The other mount calls all begin by asking for a capability. */
SEC("lsm/sb_mount")
int BPF_PROG(mount_add)
{
	return hook_weakening(WEAK_MOUNT);
}

SEC("lsm/perf_event_open")
int BPF_PROG(perf_open)
{
	return hook_weakening(WEAK_PERF);
}

SEC("lsm/bpf")
int BPF_PROG(bpf_call, int command)
{
	struct decision own = {
		.action = ACTION_WEAKENING,
		.rule = RULE_OWN_STATE,
		.flags = RULING_FIRM,
		.numbers = { WEAK_BPF },
	};
	struct sandbox *sandbox = current_sandbox();

	if (!sandbox)
		return 0;
	/* The ways to objects that the caller did not make, and so to bailiff's. */
	if (command == BPF_OBJ_GET || command == BPF_PROG_GET_FD_BY_ID ||
	    command == BPF_MAP_GET_FD_BY_ID || command == BPF_LINK_GET_FD_BY_ID)
		return decide(sandbox->cgroup, &own) ? -EPERM : 0;
	return decide_weakening(sandbox, WEAK_BPF) ? -EPERM : 0;
}

/* The kernel tries to load a module for many things that it does not know, and then gives up. */
SEC("lsm/kernel_module_request")
int BPF_PROG(module_request, char *name)
{
	struct decision decision = {
		.action = ACTION_WEAKENING,
		.flags = RULING_QUIET,
		.numbers = { WEAK_MODULES },
		.name = address_of(name),
	};
	struct sandbox *sandbox = current_sandbox();

	if (!sandbox || sandbox->weakenings & WEAK_MODULES)
		return 0;
	return decide(sandbox->cgroup, &decision) ? -EPERM : 0;
}

/*
 * A user's keyring is shared by all its processes. Only the keyring calls are judged, since
 * filesystems use keys too.
 */
INLINE int hook_key(void)
{
	struct sandbox *sandbox = current_sandbox();
	struct call call;

	if (!sandbox)
		return 0;
	call_read(&call);
	if (!call_is(&call, CALL_ADD_KEY) && !call_is(&call, CALL_REQUEST_KEY) &&
	    !call_is(&call, CALL_KEYCTL))
		return 0;
	return decide_weakening(sandbox, WEAK_KEYRINGS) ? -EPERM : 0;
}

SEC("lsm/key_alloc")
int BPF_PROG(key_add)
{
	return hook_key();
}

SEC("lsm/key_permission")
int BPF_PROG(key_use)
{
	return hook_key();
}

/* Hosts can open the kernel's log to everyone, and then no capability is asked for. */
SEC("lsm/syslog")
int BPF_PROG(kernel_log)
{
	struct sandbox *sandbox = current_sandbox();

	return sandbox && judge_capability(sandbox, 0, CAP_SYSLOG, false) ? -EPERM : 0;
}
