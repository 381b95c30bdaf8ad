#include "kernel/counts.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "kernel/layout.h"
#include "kernel/pins.h"

#define COUNTS_DIR PIN_DIR "/counts"

struct earlier_map {
	int fd;
	uint32_t size, produced, lost; /* of a value, and the offsets in it */
};

struct earlier_counts {
	VEC(struct earlier_map) maps;
};

static char *path_of(int map)
{
	struct bpf_map_info info = { 0 };

	bpf_obj_get_info_by_fd(map, &info, &(uint32_t){ sizeof(info) });
	return xasprintf(COUNTS_DIR "/%u", info.id);
}

int counts_keep(int map, struct error *err)
{
	AUTO_FREE char *path = path_of(map);

	if (make_dirs(COUNTS_DIR, 0700, err) < 0)
		return -1;
	if (bpf_obj_pin(map, path) < 0 && errno != EEXIST)
		return fail_errno(err, "cannot pin %s", path);
	return 0;
}

void counts_drop(int map)
{
	AUTO_FREE char *path = path_of(map);

	unlink(path);
}

static int open_map(struct earlier_counts *counts, const char *path, struct error *err)
{
	AUTO(shape_clear) struct map_shape shape = { 0 };
	AUTO_CLOSE int fd = bpf_obj_get(path);
	const struct map_field *produced, *lost;
	uint64_t cgroup;

	if (fd < 0)
		return fail_errno(err, "cannot open %s", path);
	if (shape_of_old(fd, "sandboxes", &shape, err) < 0)
		return -1;
	produced = layout_find(&shape.value, "sandboxes.produced");
	lost = layout_find(&shape.value, "sandboxes.lost");
	if (!produced || !lost || shape.key.size != sizeof(cgroup) ||
	    produced->size != sizeof(uint64_t) || lost->size != sizeof(uint64_t))
		return fail(err, "%s has no counts that this build can read", path);
	if (bpf_map_get_next_key(fd, NULL, &cgroup) < 0 && errno == ENOENT)
		return pins_remove(path, err);
	VEC_PUSH(&counts->maps, (struct earlier_map){ TAKE_FD(fd), shape.value.size,
						      produced->offset, lost->offset });
	return 0;
}

int earlier_counts_open(int current, struct earlier_counts **out, struct error *err)
{
	AUTO(strings_clear) struct strings paths = { 0 };
	AUTO_FREE char *own = path_of(current);

	*out = xcalloc(1, sizeof(**out));
	file_glob(COUNTS_DIR "/*", &paths);
	VEC_EACH (path, &paths)
		if (strcmp(*path, own) != 0 && open_map(*out, *path, err) < 0) {
			earlier_counts_close(TAKE(*out));
			return -1;
		}
	return 0;
}

void earlier_counts_close(struct earlier_counts *counts)
{
	VEC_EACH (map, &counts->maps)
		close(map->fd);
	free(counts->maps.items);
	free(counts);
}

void earlier_counts_add(const struct earlier_counts *counts, struct sandbox *sandbox)
{
	VEC_EACH (map, &counts->maps) {
		AUTO_FREE uint8_t *value = xcalloc(map->size, 1);
		uint64_t produced, lost;

		if (bpf_map_lookup_elem(map->fd, &sandbox->cgroup, value) < 0)
			continue;
		memcpy(&produced, value + map->produced, sizeof(produced));
		memcpy(&lost, value + map->lost, sizeof(lost));
		sandbox->produced += produced;
		sandbox->lost += lost;
	}
}

void earlier_counts_remove(const struct earlier_counts *counts, uint64_t cgroup)
{
	VEC_EACH (map, &counts->maps)
		bpf_map_delete_elem(map->fd, &cgroup);
}
