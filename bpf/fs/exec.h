/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

#include "bpf/core/operation.h"

/* For the files that the kernel opens during an exec. Returns whether the open is denied. */
int judge_exec_open(__u64 cgroup, __u64 vfsmount, __u64 dentry);

/* Adds the arguments as the caller passed them. Another of its threads could still change them. */
int put_caller_args(struct operation *op);
/* Adds `count` arguments from the new program's stack, which nobody has touched yet. */
int put_stack_args(struct operation *op, __u64 stack, __u32 count);
