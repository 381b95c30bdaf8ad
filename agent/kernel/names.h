/* The maps that the name gate shares with the programs. Each `int` is -1 with errno on failure. */
#pragma once

#include "base/memory.h"
#include "bpf/include/abi.h"
#include "policy/compile/tables.h"

struct name_maps {
	int gates, grants, askers, tags, sandboxes, tables;
};

int name_maps_open(struct name_maps *maps, struct error *err);
/* Only `gates` and `grants`, which are all that the network worker may have. */
int name_maps_open_for_gates(struct name_maps *maps, struct error *err);
void name_maps_close(struct name_maps *maps);

int kernel_tag_socket(const struct name_maps *maps, int socket, uint64_t cgroup,
		      enum socket_role role);

bool kernel_find_gate(const struct name_maps *maps, uint64_t cgroup, struct gate_ports *out);
int kernel_set_gate(const struct name_maps *maps, uint64_t cgroup, const struct gate_ports *gate);
void kernel_remove_gate(const struct name_maps *maps, uint64_t cgroup);
bool kernel_find_asker(const struct name_maps *maps, const struct asker_key *key,
		       struct asker *out);

bool kernel_find_grant(const struct name_maps *maps, const struct grant_key *key,
		       struct name_grant *out);
int kernel_set_grant(const struct name_maps *maps, const struct grant_key *key,
		     const struct name_grant *grant);
void kernel_remove_grant(const struct name_maps *maps, const struct grant_key *key);
/* `previous` is NULL for the first. False after the last. */
bool kernel_next_grant(const struct name_maps *maps, const struct grant_key *previous,
		       struct grant_key *out);

/* Returns a descriptor of the very table that the kernel judges by, which is frozen. */
int kernel_open_table(const struct name_maps *maps, uint64_t table, uint32_t *cells);
int kernel_map_table(int fd, uint32_t cells, struct tables *out);
void kernel_unmap_table(struct tables *tables);
