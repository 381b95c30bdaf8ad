/* What two builds must agree on for one to take over the other's maps. */
#pragma once

#include <stdbool.h>

struct bpf_map;
struct bpf_object;

/* Whether the map holds state, as opposed to the working memory of one decision. */
bool map_is_state(const struct bpf_map *map);
/* A digest of those maps' shapes and ABI_VERSION, in hex. The caller frees it. */
char *layout_digest(const struct bpf_object *object);
