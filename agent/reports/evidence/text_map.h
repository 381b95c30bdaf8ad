/*
 * From texts to values of one size, for what must be kept of every sandbox. An entry takes about
 * 20 bytes besides its own, which is an eighth of what a JSON object's does. None is ever removed.
 */
#pragma once

#include "policy/compile/intern.h"

struct text_map {
	size_t value_size;
	struct interner keys;
	struct words values;
};

/* An empty one. The type must need no stricter alignment than a uint32_t. */
#define TEXT_MAP(type) ((struct text_map){ .value_size = sizeof(type) })

/* A key holds no NUL. Every pointer into the map is valid until the next addition. */

/* The key's value, which is all zeroes if the key is new. */
void *text_map_add(struct text_map *map, const char *key, size_t length) NEVER_NULL;
/* The key's value, or NULL. */
void *text_map_find(const struct text_map *map, const char *key, size_t length);

/* Entries are numbered from 0, in the order of addition. */
size_t text_map_count(const struct text_map *map);
const char *text_map_key(const struct text_map *map, size_t number);
void *text_map_value(const struct text_map *map, size_t number) NEVER_NULL;

void text_map_clear(struct text_map *map);
