#include "kernel/names.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

#include "kernel/programs.h"

int name_maps_open(struct name_maps *maps, struct error *err)
{
	*maps = (struct name_maps){
		.gates = programs_open("gates", err),
		.grants = programs_open("grants", err),
		.askers = programs_open("askers", err),
		.tags = programs_open("tags", err),
		.sandboxes = programs_open("sandboxes", err),
		.tables = programs_open("tables", err),
	};
	if ((maps->gates | maps->grants | maps->askers | maps->tags | maps->sandboxes |
	     maps->tables) >= 0)
		return 0;
	name_maps_close(maps);
	return -1;
}

void name_maps_close(struct name_maps *maps)
{
	close_descriptor(&maps->gates);
	close_descriptor(&maps->grants);
	close_descriptor(&maps->askers);
	close_descriptor(&maps->tags);
	close_descriptor(&maps->sandboxes);
	close_descriptor(&maps->tables);
}

static int put(int map, const void *key, const void *value)
{
	return bpf_map_update_elem(map, key, value, BPF_ANY) < 0 ? -1 : 0;
}

int kernel_tag_socket(const struct name_maps *maps, int socket, uint64_t cgroup,
		      enum socket_role role)
{
	struct tag tag;

	/* Another sandbox's socket stays that sandbox's. */
	if (role == SOCKET_PLAIN && bpf_map_lookup_elem(maps->tags, &socket, &tag) == 0 &&
	    bpf_map_lookup_elem(maps->sandboxes, &tag.cgroup, &(struct sandbox){ 0 }) == 0)
		return 0;
	return put(maps->tags, &socket, &(struct tag){ .cgroup = cgroup, .role = role });
}

bool kernel_find_gate(const struct name_maps *maps, uint64_t cgroup, struct gate_ports *out)
{
	return bpf_map_lookup_elem(maps->gates, &cgroup, out) == 0;
}

int kernel_set_gate(const struct name_maps *maps, uint64_t cgroup, const struct gate_ports *gate)
{
	return put(maps->gates, &cgroup, gate);
}

void kernel_remove_gate(const struct name_maps *maps, uint64_t cgroup)
{
	bpf_map_delete_elem(maps->gates, &cgroup);
}

bool kernel_find_asker(const struct name_maps *maps, const struct asker_key *key, struct asker *out)
{
	return bpf_map_lookup_elem(maps->askers, key, out) == 0;
}

bool kernel_find_grant(const struct name_maps *maps, const struct grant_key *key,
		       struct name_grant *out)
{
	return bpf_map_lookup_elem(maps->grants, key, out) == 0;
}

int kernel_set_grant(const struct name_maps *maps, const struct grant_key *key,
		     const struct name_grant *grant)
{
	return put(maps->grants, key, grant);
}

void kernel_remove_grant(const struct name_maps *maps, const struct grant_key *key)
{
	bpf_map_delete_elem(maps->grants, key);
}

bool kernel_next_grant(const struct name_maps *maps, const struct grant_key *previous,
		       struct grant_key *out)
{
	return bpf_map_get_next_key(maps->grants, previous, out) == 0;
}

int kernel_map_table(const struct name_maps *maps, uint64_t cgroup, struct tables *out)
{
	struct bpf_map_info info = { 0 };
	uint32_t id, size = sizeof(info);
	struct sandbox sandbox;
	AUTO_CLOSE int map = -1;
	void *cells;

	if (bpf_map_lookup_elem(maps->sandboxes, &cgroup, &sandbox) < 0 ||
	    bpf_map_lookup_elem(maps->tables, &sandbox.table, &id) < 0)
		return -1;
	map = bpf_map_get_fd_by_id(id);
	if (map < 0 || bpf_obj_get_info_by_fd(map, &info, &size) < 0)
		return -1;
	cells = mmap(NULL, info.max_entries * sizeof(union cell), PROT_READ, MAP_SHARED, map, 0);
	if (cells == MAP_FAILED)
		return -1;
	*out = (struct tables){ .cells = cells, .count = info.max_entries };
	return 0;
}

void kernel_unmap_table(struct tables *tables)
{
	if (tables->cells)
		munmap(tables->cells, tables->count * sizeof(union cell));
	*tables = (struct tables){ 0 };
}
