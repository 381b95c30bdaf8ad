#include "reports/evidence/text_map.h"

#include <string.h>
#include <sys/param.h>

#define WORDS(size) howmany(size, sizeof(uint32_t))

static uint32_t *key_words(const char *key, size_t length)
{
	return memcpy(xcalloc(WORDS(length + 1), sizeof(uint32_t)), key, length);
}

void *text_map_add(struct text_map *map, const char *key, size_t length)
{
	AUTO_FREE uint32_t *run = key_words(key, length);
	uint32_t number = intern(&map->keys, run, WORDS(length + 1));

	while (map->values.count < text_map_count(map) * WORDS(map->value_size))
		VEC_PUSH(&map->values, 0);
	return text_map_value(map, number);
}

void *text_map_find(const struct text_map *map, const char *key, size_t length)
{
	AUTO_FREE uint32_t *run = key_words(key, length);
	uint32_t number;

	return intern_find(&map->keys, run, WORDS(length + 1), &number)
		       ? text_map_value(map, number)
		       : NULL;
}

size_t text_map_count(const struct text_map *map)
{
	return map->keys.ends.count;
}

const char *text_map_key(const struct text_map *map, size_t number)
{
	return (const char *)interned(&map->keys, number, NULL);
}

void *text_map_value(const struct text_map *map, size_t number)
{
	return map->values.items + number * WORDS(map->value_size);
}

void text_map_clear(struct text_map *map)
{
	interner_clear(&map->keys);
	words_clear(&map->values);
}
