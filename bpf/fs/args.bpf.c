// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Copies an exec's arguments into its event. */
#include "bpf/core/syscall.h"
#include "bpf/fs/exec.h"

/*
 * Copies one argument, and returns 1 to end the loop. `args.next` is the address of the string or,
 * if `args.width` is set, of a pointer to it that is so many bytes wide.
 */
static long put_arg(__u32 index, struct operation **context)
{
	struct operation *op = *context;
	__u64 string = op->args.next, size = op->args.size;
	char *room = op_room(op);
	long got;

	if (op->args.width) {
		string = 0;
		if (bpf_probe_read_user(&string, op->args.width == 4 ? 4 : 8,
					(void *)op->args.next) < 0)
			goto cut;
		if (!string)
			return 1;
		op->args.next += op->args.width;
	}
	if (size >= ARGS_LIMIT - 2)
		goto cut;
	got = bpf_probe_read_user_str(room, MASKED(ARGS_LIMIT - 1 - size, PATH_MASK),
				      (void *)string);
	if (got < 0)
		goto cut;
	/* Older kernels do not count the NUL of an empty string. */
	if (!got) {
		*room = 0;
		got = 1;
	}
	op->used += got;
	op->args.size += got;
	if (!op->args.width)
		op->args.next += got;
	if (op->args.size < ARGS_LIMIT - 1)
		return 0;
cut:
	op->event.flags |= EVENT_ARGS_CUT;
	return 1;
}

__noinline int put_args(struct operation *op, __u64 first, __u32 width, __u32 count)
{
	struct operation *context;

	if (!op)
		return 0;
	context = op;
	op->args.next = first;
	op->args.width = width;
	op->args.size = 0;
	bpf_loop(count < ARGS_LIMIT ? count : ARGS_LIMIT, put_arg, &context, 0);
	op->used -= op->args.size;
	op_fill(op, PART_ARGS, op->args.size);
	return 0;
}

__noinline int put_stack_args(struct operation *op, __u64 stack, __u32 count)
{
	return put_args(op, stack, 0, count);
}

__noinline int put_caller_args(struct operation *op)
{
	struct call call;

	call_read(&call);
	if (!call_is(&call, CALL_EXECVE) && !call_is(&call, CALL_EXECVEAT))
		return 0;
	return put_args(op, call_is(&call, CALL_EXECVE) ? call.args[1] : call.args[2],
			call.compat ? 4 : 8, ARGS_LIMIT);
}
