/*
 * The shape of a map, read from its BTF, and how to turn an entry of one shape into another. Fields
 * are matched by name, so they may be added, moved or widened freely; a new one starts at zero.
 * When you rename a field or a map, add it to `renamings` in layout.c. When its meaning changes,
 * rename it but leave it out of that list: an upgrade is then refused while the old one holds
 * anything.
 */
#pragma once

#include <stdint.h>

#include "base/memory.h"

struct bpf_map;
struct bpf_object;

/* A number within a key or a value, with a name such as "sandboxes.streams[1].inode". */
struct map_field {
	char *name;
	uint32_t offset, size;
	bool is_signed;
};

struct map_layout {
	uint32_t size;
	VEC(struct map_field) fields;
};

struct map_shape {
	uint32_t type, max_entries, flags;
	struct map_layout key, value;
	/*
	 * Truncated as the kernel stores it. The name is part of the shape because libbpf gives a
	 * map the name of the one that it reuses.
	 */
	char name[16];
};

/* False for a map that each build makes afresh, since it is working memory or a cache. */
bool map_is_state(const char *name);
/* What this build calls the pin that an earlier one called `name`. */
const char *map_current_name(const char *name);

/* Reads the shape of one of this build's maps, which need not be loaded. */
void shape_of_new(const struct bpf_object *object, const struct bpf_map *map,
		  struct map_shape *out);
/* Reads the shape of a map in the kernel, and names its fields as this build's map `name` does. */
int shape_of_old(int fd, const char *name, struct map_shape *out, struct error *err);
void shape_clear(struct map_shape *shape);
bool shapes_equal(const struct map_shape *one, const struct map_shape *other);
const struct map_field *layout_find(const struct map_layout *layout, const char *name);

#define BYTE_IGNORED (-1)  /* padding, or a field that is not copied */
#define BYTE_HOMELESS (-2) /* the new layout has no room for it, so it must be zero */

/*
 * Returns a plan, which gives for each byte of the old layout its offset in the new one, or a BYTE_
 * value. The caller frees it.
 */
int *layout_plan(const struct map_layout *old, const struct map_layout *new);
/* Copies by a plan. Fails, and names the field, if a value would be lost. */
int layout_convert(const struct map_layout *old, const int *plan, const uint8_t *from, uint8_t *to,
		   struct error *err);
