/*
 * This folder reads and changes the host's processes and cgroups, for commands and the agent alike.
 * process.h reads /proc, and resolver_files.h a workload's resolv.conf and hosts.
 *
 * This header manages bailiff's cgroups: one for each sandbox and one for the agent, side by side
 * under "bailiff".
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/memory.h"

#define AGENT_CGROUP "agent"

/* The directory of the cgroup `name`, or of their parent for "". The caller frees it. */
int cgroup_path(const char *name, char **out, struct error *err);
int cgroup_make(const char *name, char **path, struct error *err);
/* Returns the kernel's id for a cgroup, or 0 if it does not exist. */
uint64_t cgroup_id(const char *path);
/* The directories of the sandboxes' cgroups, whether or not an agent knows of them. */
void cgroup_list(struct strings *paths);
/* The directory of the cgroup with this id, or NULL if it has gone. The caller frees it. */
char *cgroup_path_of(uint64_t id);
/* The directories of the cgroups that the kernel confines and bailiff did not make. */
void cgroup_list_attached(struct strings *paths);
/* How many sandboxes are attached, or hold a process. */
size_t cgroup_count_running(void);
/* Kills every sandbox's processes. Returns how many sandboxes had any, or -1. */
int cgroup_kill_all(struct error *err);

struct pids {
	pid_t *items;
	size_t count, capacity;
};

static inline void pids_clear(struct pids *pids)
{
	free(pids->items);
}

/* Adds the processes in a cgroup and in those beneath it. */
void cgroup_pids(const char *path, struct pids *pids);
bool cgroup_holds_only(const char *path, pid_t pid);
/* Adds the directories of a cgroup's children. */
void cgroup_children(const char *path, struct strings *paths);

/* Like fork(), but the child is born in the cgroup. `flags` are further CLONE_* ones. */
pid_t cgroup_fork(const char *path, uint64_t flags, struct error *err);
pid_t cgroup_fork_at(int dir, const char *path, uint64_t flags, struct error *err);

/* Kills every process in and beneath a cgroup, without waiting. A missing cgroup is no error. */
int cgroup_kill(const char *path, struct error *err);
bool cgroup_is_empty(const char *path);
/* Removes an empty cgroup, and those beneath it. */
int cgroup_remove(const char *path, struct error *err);

/*
 * Whoever runs a sandbox holds this lock, so that an agent which finds the sandbox after a crash
 * can tell whether it is abandoned. Returns a descriptor, or -1 with the code EWOULDBLOCK.
 */
int cgroup_lock(const char *path, struct error *err);

/* Reads a number from a cgroup's file: the one after `key`, or the first if `key` is NULL. */
bool cgroup_read_number(const char *path, const char *file, const char *key, uint64_t *out);
int cgroup_write(const char *path, const char *file, const char *text, struct error *err);
