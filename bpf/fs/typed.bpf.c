// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Rebuilds the path that a workload passed to a call (the "typed" path), when the kernel's lookup
 * stopped partway. `lookup` is always the address of the kernel's struct nameidata.
 */
#include "bpf/fs/typed.h"
#include "bpf/core/syscall.h"

#define VARIABLE_LIMIT 4096
#define PATH_VARIABLE "PATH="
#define PATH_VARIABLE_SIZE (sizeof(PATH_VARIABLE) - 1)

INLINE char *data_at(struct operation *op, __u64 index)
{
	return &op->data[MASKED(index, DATA_ROOM - 1)];
}

INLINE char *text_at(struct operation *op, __u64 index)
{
	return &op->text[MASKED(index, PATH_MASK)];
}

INLINE void append(struct operation *op, __u64 string)
{
	long size;

	*data_at(op, op->typed.size++) = '/';
	size = bpf_probe_read_kernel_str(data_at(op, op->typed.size), PATH_ROOM, (void *)string);
	if (size > 0)
		op->typed.size += size - 1;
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
 * The rest of the typed path after the symlink that is being followed, or 0 if the link is its last
 * name. In that case the kernel leaves a stale pointer here, so the pointer is trusted only if the
 * link's name comes right before it.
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

/*
 * Copies one byte of the path from `data` to `text`, going backwards. It drops each ".", and each
 * ".." together with the name before it.
 */
static long tidy_byte(__u32 index, struct operation **context)
{
	struct operation *op = *context;
	__u32 at = op->typed.size - 1 - index, size = op->typed.name_end - op->start;
	char byte = *data_at(op, at);

	if (byte == '/') {
		bool dots = size <= 2 && *text_at(op, op->start) == '.' &&
			    *text_at(op, op->typed.name_end - 1) == '.';

		if (!size || dots || op->typed.ups) {
			if (size && !dots)
				op->typed.ups--;
			else if (size == 2)
				op->typed.ups++;
			op->start = op->typed.name_end;
			return 0;
		}
		op->typed.name_end = op->start - 1;
	} else if (at >= op->typed.resolved) {
		op->typed.beneath = 1;
	}
	if (!op->start) {
		op->walk.fault = RULE_PATH_TOO_LONG;
		return 1;
	}
	*text_at(op, --op->start) = byte;
	return 0;
}

__noinline int typed_extend(struct operation *op, __u64 lookup)
{
	__u64 typed = POINTER(nameidata, lookup, name, name), length;
	__u64 last = POINTER(nameidata, lookup, last.name);
	struct operation *context = op;

	if (!op)
		return 0;
	length = bpf_probe_read_kernel_str(op->data, PATH_ROOM, (void *)typed);
	op->typed.size = op->typed.resolved = PATH_LIMIT - op->start;
	bpf_probe_read_kernel(op->data, MASKED(op->typed.size, PATH_MASK), text_at(op, op->start));
	/* `last` is the name that led here, in the typed path or in a symlink's. */
	if (!has_begun(lookup)) {
		append(op, typed);
	} else {
		append(op, last + PEEK(nameidata, lookup, last.len));
		if (last - typed >= length)
			append(op, after_link(lookup, typed, length));
	}
	op->start = op->typed.name_end = PATH_LIMIT;
	op->typed.ups = op->typed.beneath = 0;
	bpf_loop(op->typed.size, tidy_byte, &context, 0);
	if (op->start == PATH_LIMIT)
		*text_at(op, --op->start) = '/';
	return op->typed.beneath;
}

/*
 * Compares one byte of PATH with the typed path's directory, and sets `variable.found` when a whole
 * entry matches. `op->data` holds the typed path and, from PATH_ROOM on, the PATH variable.
 */
static long search_byte(__u32 index, struct operation **context)
{
	struct operation *op = *context;
	char byte = *data_at(op, PATH_ROOM + PATH_VARIABLE_SIZE + index);
	__u32 size = op->variable.compared;

	if (byte && byte != ':') {
		op->variable.same &= byte == *data_at(op, op->variable.compared++);
		return 0;
	}
	/* An entry may end in a slash, and an empty one is the working directory. */
	if (op->variable.same && op->variable.directory - size <= 1)
		op->variable.found = 1;
	op->variable.compared = 0;
	op->variable.same = 1;
	return op->variable.found || !byte;
}

static long find_last_name(__u32 index, struct operation **context)
{
	struct operation *op = *context;
	char byte = *data_at(op, index);

	if (byte == '/')
		op->variable.directory = index + 1;
	return !byte;
}

/*
 * Reads one environment variable, and ends the loop if it is PATH. `variable.next` is the address
 * of the string or, if `variable.width` is set, of a pointer to it.
 */
static long search_variable(__u32 index, struct operation **context)
{
	struct operation *op = *context;
	char *room = &op->data[PATH_ROOM];
	__u64 string = op->variable.next;
	long size;

	if (op->variable.width) {
		string = 0;
		bpf_probe_read_user(&string, op->variable.width == 4 ? 4 : 8,
				    (void *)op->variable.next);
	}
	if (!string || op->variable.next >= op->variable.end)
		return 1;
	size = bpf_probe_read_user_str(room, DATA_ROOM - PATH_ROOM, (void *)string);
	if (size <= 0 && !op->variable.width)
		return 1;
	op->variable.next += op->variable.width ? op->variable.width : size;
	op->variable.same = size > 0;
#pragma unroll
	for (__u32 i = 0; i < PATH_VARIABLE_SIZE; i++)
		op->variable.same &= room[i] == PATH_VARIABLE[i];
	return op->variable.same;
}

__noinline int is_in_path_of(struct operation *op, __u64 first, __u64 end, __u32 width)
{
	struct operation *context = op;

	if (!op)
		return 0;
	op->variable.next = first;
	op->variable.end = end;
	op->variable.width = width;
	op->variable.same = op->variable.found = op->variable.compared = 0;
	bpf_loop(VARIABLE_LIMIT, search_variable, &context, 0);
	if (op->variable.same)
		bpf_loop(DATA_ROOM, search_byte, &context, 0);
	return op->variable.found;
}

/*
 * Checks both the PATH that is passed to execve() and the one that the caller was started with,
 * since language runtimes differ in which they search.
 */
__noinline int typed_is_search(struct operation *op, __u64 lookup)
{
	__u64 memory = POINTER(task_struct, bpf_get_current_task(), mm);
	struct operation *context = op;
	struct call call;

	call_read(&call);
	if (!op || !call_is(&call, CALL_EXECVE))
		return 0;
	bpf_probe_read_kernel_str(op->data, PATH_ROOM, PEEK(nameidata, lookup, name, name));
	op->variable.directory = 0;
	bpf_loop(PATH_ROOM, find_last_name, &context, 0);
	return is_in_path_of(op, call.args[2], ~0ull, call.compat ? 4 : 8) ||
	       is_in_path_of(op, PEEK(mm_struct, memory, env_start),
			     PEEK(mm_struct, memory, env_end), 0);
}
