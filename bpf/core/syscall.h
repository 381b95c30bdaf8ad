/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The system call that the current task is in, for operations that have no hook of their own. */
#pragma once

#include "bpf/core/scope.h"

struct call {
	__u32 number;
	__u32 compat; /* made by the 32-bit convention */
	__u64 args[3];
};

#define NO_CALL 0xffff

/* Each call's native and 32-bit number. From 424 on, all architectures agree. */
#if defined(__TARGET_ARCH_x86)
#define CALL_EXECVE 59, 11
#define CALL_EXECVEAT 322, 358
#define CALL_IOCTL 16, 54
#define CALL_KILL 62, 37
#define CALL_UNSHARE 272, 310
#define CALL_SETNS 308, 346
#define CALL_UMOUNT 166, 52
#define CALL_PIVOT_ROOT 155, 217
#define CALL_ADD_KEY 248, 286
#define CALL_REQUEST_KEY 249, 287
#define CALL_KEYCTL 250, 288
#define CALL_MOUNT 165, 21
#define CALL_OLD_UMOUNT NO_CALL, 22
#define CALL_CLONE 56, 120
#define CALL_BPF 321, 357
#define CALL_PERF_EVENT_OPEN 298, 336
#define CALL_PTRACE 101, 26
#define CALL_PROCESS_VM_READV 310, 347
#define CALL_PROCESS_VM_WRITEV 311, 348
#define CALL_SYSLOG 103, 103
#define CALL_MQ_OPEN 240, 277
#define CALL_ACCESS 21, 33
#define CALL_FACCESSAT 269, 307
#define CALL_OPEN 2, 5
#define CALL_CREAT 85, 8
#define CALL_OPENAT 257, 295
#define CALL_SENDTO 44, 369
#define CALL_USERFAULTFD 323, 374
#elif defined(__TARGET_ARCH_arm64)
#define CALL_EXECVE 221, 11
#define CALL_EXECVEAT 281, 387
#define CALL_IOCTL 29, 54
#define CALL_KILL 129, 37
#define CALL_UNSHARE 97, 337
#define CALL_SETNS 268, 375
#define CALL_UMOUNT 39, 52
#define CALL_PIVOT_ROOT 41, 218
#define CALL_ADD_KEY 217, 309
#define CALL_REQUEST_KEY 218, 310
#define CALL_KEYCTL 219, 311
#define CALL_MOUNT 40, 21
#define CALL_OLD_UMOUNT NO_CALL, NO_CALL
#define CALL_CLONE 220, 120
#define CALL_BPF 280, 386
#define CALL_PERF_EVENT_OPEN 241, 364
#define CALL_PTRACE 117, 26
#define CALL_PROCESS_VM_READV 270, 376
#define CALL_PROCESS_VM_WRITEV 271, 377
#define CALL_SYSLOG 116, 103
#define CALL_MQ_OPEN 180, 274
#define CALL_ACCESS NO_CALL, 33
#define CALL_FACCESSAT 48, 334
#define CALL_OPEN NO_CALL, 5
#define CALL_CREAT NO_CALL, 8
#define CALL_OPENAT 56, 322
#define CALL_SENDTO 206, 290
#define CALL_USERFAULTFD 282, 388
#else
#error "add this architecture's system call numbers"
#endif
#define CALL_IO_URING_SETUP 425
#define CALL_IO_URING_REGISTER 427
#define CALL_OPEN_TREE 428
#define CALL_FSCONFIG 431
#define CALL_FSPICK 433
#define CALL_CLONE3 435
#define CALL_OPENAT2 437
#define CALL_PIDFD_GETFD 438
#define CALL_FACCESSAT2 439
#define CALL_MOUNT_SETATTR 442
#define CALL_OPEN_TREE_ATTR 467

INLINE void call_read(struct call *call)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);

#if defined(__TARGET_ARCH_x86)
	call->compat = (task->thread_info.status & 0x2) != 0; /* TS_COMPAT */
	call->number = regs->orig_ax & ~0x40000000;           /* less the x32 bit */
	call->args[0] = call->compat ? (__u32)PEEK(pt_regs, regs, bx) : PEEK(pt_regs, regs, di);
	call->args[1] = call->compat ? (__u32)PEEK(pt_regs, regs, cx) : PEEK(pt_regs, regs, si);
	call->args[2] = call->compat ? (__u32)regs->dx : regs->dx;
#else
	call->compat = (task->thread_info.flags & 1 << 22) != 0; /* TIF_32BIT */
	call->number = regs->syscallno;
	call->args[0] = regs->orig_x0;
	call->args[1] = regs->regs[1];
	call->args[2] = regs->regs[2];
#endif
}

/* What the call is about to return. */
INLINE int call_result(void)
{
	struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf());

#if defined(__TARGET_ARCH_x86)
	return PEEK(pt_regs, regs, ax);
#else
	return regs->regs[0];
#endif
}

/* io_uring does its work on the way out of any call, and its threads inherit their registers. */
INLINE bool call_is_certain(void)
{
	__u64 task = bpf_get_current_task();

	return !POINTER(task_struct, task, io_uring) &&
	       !(PEEK(task_struct, task, flags) & PF_IO_WORKER);
}

INLINE bool call_is(const struct call *call, __u32 native, __u32 compat)
{
	return call->number == (call->compat ? compat : native);
}
