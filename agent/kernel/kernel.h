/* The maps of the installed programs that hold the sandboxes and their tables. */
#pragma once

#include <stdint.h>

#include "base/memory.h"
#include "bpf/include/abi.h"

struct kernel;
struct tables;

int kernel_open(struct kernel **out, struct error *err);
void kernel_close(struct kernel *kernel);
DEFINE_AUTO(struct kernel, kernel_close)

/* Confines `settings->cgroup` from this moment on. */
int kernel_add_sandbox(struct kernel *kernel, const struct sandbox *settings, struct error *err);
/*
 * A sandbox must use it before the next kernel_drop_tables(). Equal tables are shared. `*id` is 0,
 * or the table's tables_id() where that is known already.
 */
int kernel_add_table(struct kernel *kernel, const void *table, size_t size, __u64 *id,
		     struct error *err);
/* Replaces a live sandbox's table and what else its policy decides. */
int kernel_configure_sandbox(const struct sandbox *settings, struct error *err);
/* Has a sandbox with `on_loss: deny` denied whatever it would need a record of. */
int kernel_set_log_full(const struct kernel *kernel, uint64_t cgroup, bool full, struct error *err);
/* Lets the process, and its forks, work unconfined inside a sandbox until they execute. */
int kernel_trust_process(pid_t pid, struct error *err);
/* False if there is no such sandbox. */
bool kernel_find_sandbox(const struct kernel *kernel, uint64_t cgroup, struct sandbox *out);
void kernel_remove_sandbox(struct kernel *kernel, uint64_t cgroup);

struct cgroup_ids {
	uint64_t *items;
	size_t count, capacity;
};

/* The cgroups that the pinned programs confine, whichever build they are. Free `items`. */
void kernel_list_sandboxes(struct cgroup_ids *out);
/*
 * Frees tables that no sandbox uses, and returns whether some are left. Each takes an RCU grace
 * period, so it is done apart.
 */
bool kernel_drop_tables(struct kernel *kernel);

typedef int table_compiler(const struct sandbox *sandbox, struct tables **out, struct error *err);
/*
 * For an upgrade's new maps: compiles the table of each sandbox that has none. It keeps its old
 * key, by which the log and the events know it.
 */
int kernel_restore_tables(int sandboxes, int tables, table_compiler *compile, struct error *err);

/* Frees what the programs remember of files that have been closed. */
void kernel_sweep(void);

/* Tells the programs which directories are bailiff's own. Keep the descriptors open. */
int kernel_mark_own_dirs(const struct own_dirs *dirs, struct error *err);

/* How many events have found no room, over all sandboxes. */
uint64_t kernel_lost(const struct kernel *kernel);
