/*
 * A hash table, by uthash, that keeps its entries in the order of addition. It owns a copy of each
 * key, and the memory of each value, which stays at one address until it is removed.
 */
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/memory.h"

/* All zeroes is an empty map. */
struct map {
	struct map_entry *entries;
};

/* The key's value, or NULL. */
void *map_find(const struct map *map, const void *key, size_t key_size);
/* Returns the key's value. A new key gets `value_size` bytes of zeroes. */
void *map_add(struct map *map, const void *key, size_t key_size, size_t value_size) NEVER_NULL;
/* These two free values, but not what the values point to. */
void map_remove(struct map *map, void *value);
void map_clear(struct map *map);

size_t map_count(const struct map *map);
/* A value's key, with a NUL after it. */
const char *map_key(const void *value) NEVER_NULL;
/* These two iterate in order of addition, and return NULL at the end. */
void *map_first(const struct map *map);
void *map_next(const void *value);
void map_move_to_end(struct map *map, void *value);

/* The body must not remove `value`. */
#define MAP_EACH(value, map) for ((value) = map_first(map); (value); (value) = map_next(value))

static inline void *map_find_text(const struct map *map, const char *key)
{
	return map_find(map, key, strlen(key));
}

static inline void *map_add_text(struct map *map, const char *key, size_t value_size)
{
	return map_add(map, key, strlen(key), value_size);
}
