// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Copies an exec's arguments into its event. */
#include "bpf/core/syscall.h"
#include "bpf/fs/exec.h"

/* `args.next` is the next string itself, or, if `args.width` is set, a pointer to it. */
static long put_arg(__u32 index, struct job **context)
{
	struct job *job = *context;
	__u64 string = job->args.next, size = job->args.size;
	char *room = job_room(job);
	long got;

	if (job->args.width) {
		string = 0;
		if (bpf_probe_read_user(&string, job->args.width == 4 ? 4 : 8,
					(void *)job->args.next) < 0)
			goto cut;
		if (!string)
			return 1;
		job->args.next += job->args.width;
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
	job->used += got;
	job->args.size += got;
	if (!job->args.width)
		job->args.next += got;
	if (job->args.size < ARGS_LIMIT - 1)
		return 0;
cut:
	job->event.flags |= EVENT_ARGS_CUT;
	return 1;
}

__noinline int put_args(struct job *job, __u64 first, __u32 width, __u32 count)
{
	struct job *context;

	if (!job)
		return 0;
	context = job;
	job->args.next = first;
	job->args.width = width;
	job->args.size = 0;
	bpf_loop(count < ARGS_LIMIT ? count : ARGS_LIMIT, put_arg, &context, 0);
	job->used -= job->args.size;
	job_fill(job, PART_ARGS, job->args.size);
	return 0;
}

__noinline int put_stack_args(struct job *job, __u64 stack, __u32 count)
{
	return put_args(job, stack, 0, count);
}

__noinline int put_caller_args(struct job *job)
{
	struct call call;

	call_read(&call);
	if (!call_is(&call, CALL_EXECVE) && !call_is(&call, CALL_EXECVEAT))
		return 0;
	return put_args(job, call_is(&call, CALL_EXECVE) ? call.args[1] : call.args[2],
			call.compat ? 4 : 8, ARGS_LIMIT);
}
