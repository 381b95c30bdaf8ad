/* Compiles a policy to the table of bpf/include/table.h, and asks it what the kernel would answer.
 */
#pragma once

#include "policy/policy.h"

struct endpoint;

struct tables {
	union cell *cells;
	uint32_t count;
	/* Whether the cells are a mapping of the file `fd`, which has recorded their `id`. */
	bool in_file;
	int fd;
	uint64_t id;
};

/*
 * A ruling names the first of these that applies, and among several of a kind the last in the
 * policy: bailiff's own state; files.deny or network.deny; files.read_only or exec.deny, whether
 * or not anything grants the access; a deny with `unless: made`; such a read_only, where writing
 * is granted; a pinned exec.allow; any other grant; the default. Of several with `unless: made`,
 * it may name any.
 *
 * Equal policies give equal cells. An error names the file and line of the rule at fault.
 */
int tables_compile(const struct policy *policy, struct tables **out, struct error *err);
void tables_free(struct tables *tables);
DEFINE_AUTO(struct tables, tables_free)
/* Writes all that the cells depend on. Keep it in step with whatever the compiler reads. */
void tables_write_source(const struct policy *policy, FILE *out);
/* What the kernel calls a table of `size` bytes. Equal ones have the same. */
uint64_t tables_id(const void *cells, size_t size);

/*
 * `path` is absolute and resolved, with no trailing slash unless it is the root. `access` is an
 * enum access, with AS_MADE for a file that the sandbox made.
 */
struct ruling tables_judge_path(const struct tables *tables, const char *path, bool directory,
				unsigned access);
/* Whether it matters to a rule with `unless: made` who made this directory. */
bool tables_note_directory(const struct tables *tables, const char *path);
struct ruling tables_judge_endpoint(const struct tables *tables, const struct endpoint *to);
/* Reaching `to` after looking it up by `name`. With no address in `to`, by the name alone. */
struct ruling tables_judge_named(const struct tables *tables, const char *name,
				 const struct endpoint *to);
/* Looking a name up, which is allowed if connecting to it is, by some protocol on some port. */
struct ruling tables_judge_lookup(const struct tables *tables, const char *name);
/* The same for a name that leads to `alias`, on the ports where no rule denies that. */
struct ruling tables_judge_alias(const struct tables *tables, const char *name, const char *alias);
struct ruling tables_judge_key(const struct tables *tables, const void *key, size_t size);
/* The same for the path of a Unix socket that the sandbox made. */
struct ruling tables_judge_made_key(const struct tables *tables, const void *key, size_t size);
