/* What /proc tells of a workload's process. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "host/cgroup.h"

/* The inode number of its namespace of that kind, or 0. */
uint64_t namespace_of(pid_t pid, const char *kind);
/* Adds KIND=INODE for each. */
void namespaces_list(pid_t pid, struct strings *list);
/* Its cgroup's directory. The caller frees it. */
int process_cgroup(pid_t pid, char **out, struct error *err);
void process_command(pid_t pid, struct strings *words);
/* Leaves both as they are if it has gone. */
void process_ids(pid_t pid, uid_t *uid, gid_t *gid);

struct descriptors {
	int *items;
	size_t count, capacity;
};

void descriptors_close(struct descriptors *descriptors);
/* Adds copies of its IP sockets. */
void process_ip_sockets(pid_t pid, struct descriptors *sockets);
/* The files and named sockets that they have open, sorted. Past a limit, the rest are counted. */
void processes_held_open(const struct pids *pids, struct strings *list);
