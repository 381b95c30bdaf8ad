// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Paths that the kernel's lookup gave up on, as the workload typed them. */
#include "bpf/fs/typed.h"
#include "bpf/core/syscall.h"

#define VARIABLE_LIMIT 4096
#define PATH_VARIABLE "PATH="
#define PATH_VARIABLE_SIZE (sizeof(PATH_VARIABLE) - 1)

INLINE char *data_at(struct job *job, __u64 index)
{
	return &job->data[MASKED(index, DATA_ROOM - 1)];
}

INLINE char *text_at(struct job *job, __u64 index)
{
	return &job->text[MASKED(index, PATH_MASK)];
}

INLINE void append(struct job *job, __u64 string)
{
	long size;

	*data_at(job, job->typed.size++) = '/';
	size = bpf_probe_read_kernel_str(data_at(job, job->typed.size), PATH_ROOM, (void *)string);
	if (size > 0)
		job->typed.size += size - 1;
}

INLINE bool has_begun(__u64 lookup)
{
	if (bpf_core_field_exists(((struct nameidata *)0)->last_type))
		return PEEK(nameidata, lookup, last_type) != LAST_ROOT;
	return PEEK(nameidata___with_int, lookup, last_type) != LAST_ROOT;
}

struct comparison {
	__u64 first, second;
	bool differs;
};

static long compare_byte(__u32 index, struct comparison *strings)
{
	strings->differs =
		(char)peek_word(strings->first + index) != (char)peek_word(strings->second + index);
	return strings->differs;
}

/*
 * Where the typed path goes on after the symlink that is being followed, or 0 if it ends with that.
 * The kernel then leaves an old pointer, so this one counts only if the link's name comes before.
 */
__noinline __u64 after_link(__u64 lookup, __u64 typed, __u64 length)
{
	__u64 outer = POINTER(nameidata, lookup, stack), after = POINTER(saved, outer, name);
	__u64 link = POINTER(saved, outer, link.dentry), size = PEEK(dentry, link, d_name.len);
	struct comparison names = { after - 1 - size, POINTER(dentry, link, d_name.name), false };

	if (after - typed >= length || after - typed <= size)
		return 0;
	bpf_loop(size, compare_byte, &names, 0);
	return names.differs ? 0 : after;
}

/* Copies a byte, last first, from the data to the text. Drops ".", and ".." with what it undoes. */
static long tidy_byte(__u32 index, struct job **context)
{
	struct job *job = *context;
	__u32 at = job->typed.size - 1 - index, size = job->typed.name_end - job->start;
	char byte = *data_at(job, at);

	if (byte == '/') {
		bool dots = size <= 2 && *text_at(job, job->start) == '.' &&
			    *text_at(job, job->typed.name_end - 1) == '.';

		if (!size || dots || job->typed.ups) {
			if (size && !dots)
				job->typed.ups--;
			else if (size == 2)
				job->typed.ups++;
			job->start = job->typed.name_end;
			return 0;
		}
		job->typed.name_end = job->start - 1;
	} else if (at >= job->typed.resolved) {
		job->typed.beneath = 1;
	}
	if (!job->start) {
		job->walk.fault = RULE_PATH_TOO_LONG;
		return 1;
	}
	*text_at(job, --job->start) = byte;
	return 0;
}

__noinline int typed_extend(struct job *job, __u64 lookup)
{
	__u64 typed = POINTER(nameidata, lookup, name, name), length;
	__u64 last = POINTER(nameidata, lookup, last.name);
	struct job *context = job;

	if (!job)
		return 0;
	length = bpf_probe_read_kernel_str(job->data, PATH_ROOM, (void *)typed);
	job->typed.size = job->typed.resolved = PATH_LIMIT - job->start;
	bpf_probe_read_kernel(job->data, MASKED(job->typed.size, PATH_MASK),
			      text_at(job, job->start));
	/* `last` is the name that led here, in the typed path or in a symlink's. */
	if (!has_begun(lookup)) {
		append(job, typed);
	} else {
		append(job, last + PEEK(nameidata, lookup, last.len));
		if (last - typed >= length)
			append(job, after_link(lookup, typed, length));
	}
	job->start = job->typed.name_end = PATH_LIMIT;
	job->typed.ups = job->typed.beneath = 0;
	bpf_loop(job->typed.size, tidy_byte, &context, 0);
	if (job->start == PATH_LIMIT)
		*text_at(job, --job->start) = '/';
	return job->typed.beneath;
}

/* The data holds the typed path, and from PATH_ROOM on the variable. */
static long search_byte(__u32 index, struct job **context)
{
	struct job *job = *context;
	char byte = *data_at(job, PATH_ROOM + PATH_VARIABLE_SIZE + index);
	__u32 size = job->variable.compared;

	if (byte && byte != ':') {
		job->variable.same &= byte == *data_at(job, job->variable.compared++);
		return 0;
	}
	/* An entry may end in a slash, and an empty one is the working directory. */
	if (job->variable.same && job->variable.directory - size <= 1)
		job->variable.found = 1;
	job->variable.compared = 0;
	job->variable.same = 1;
	return job->variable.found || !byte;
}

static long find_last_name(__u32 index, struct job **context)
{
	struct job *job = *context;
	char byte = *data_at(job, index);

	if (byte == '/')
		job->variable.directory = index + 1;
	return !byte;
}

/* `variable.next` is the next variable itself, or, if `variable.width` is set, a pointer to it. */
static long search_variable(__u32 index, struct job **context)
{
	struct job *job = *context;
	char *room = &job->data[PATH_ROOM];
	__u64 string = job->variable.next;
	long size;

	if (job->variable.width) {
		string = 0;
		bpf_probe_read_user(&string, job->variable.width == 4 ? 4 : 8,
				    (void *)job->variable.next);
	}
	if (!string || job->variable.next >= job->variable.end)
		return 1;
	size = bpf_probe_read_user_str(room, DATA_ROOM - PATH_ROOM, (void *)string);
	if (size <= 0 && !job->variable.width)
		return 1;
	job->variable.next += job->variable.width ? job->variable.width : size;
	job->variable.same = size > 0;
#pragma unroll
	for (__u32 i = 0; i < PATH_VARIABLE_SIZE; i++)
		job->variable.same &= room[i] == PATH_VARIABLE[i];
	return job->variable.same;
}

__noinline int is_in_path_of(struct job *job, __u64 first, __u64 end, __u32 width)
{
	struct job *context = job;

	if (!job)
		return 0;
	job->variable.next = first;
	job->variable.end = end;
	job->variable.width = width;
	job->variable.same = job->variable.found = job->variable.compared = 0;
	bpf_loop(VARIABLE_LIMIT, search_variable, &context, 0);
	if (job->variable.same)
		bpf_loop(DATA_ROOM, search_byte, &context, 0);
	return job->variable.found;
}

/* Some runtimes search the PATH that they pass on, and some the one that they were started with. */
__noinline int typed_is_search(struct job *job, __u64 lookup)
{
	__u64 memory = POINTER(task_struct, bpf_get_current_task(), mm);
	struct job *context = job;
	struct call call;

	call_read(&call);
	if (!job || !call_is(&call, CALL_EXECVE))
		return 0;
	bpf_probe_read_kernel_str(job->data, PATH_ROOM, PEEK(nameidata, lookup, name, name));
	job->variable.directory = 0;
	bpf_loop(PATH_ROOM, find_last_name, &context, 0);
	return is_in_path_of(job, call.args[2], ~0ull, call.compat ? 4 : 8) ||
	       is_in_path_of(job, PEEK(mm_struct, memory, env_start),
			     PEEK(mm_struct, memory, env_end), 0);
}
