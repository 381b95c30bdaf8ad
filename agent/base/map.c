#include "base/map.h"

#include <pthread.h>
#include <sodium/crypto_shorthash.h>
#include <sys/random.h>

/* A workload chooses many of the keys, so the hash is SipHash, under a secret. */
#define HASH_FUNCTION(key, size, out) ((out) = hash_of(key, size))
#define uthash_fatal(message) abort()
#include <errno.h>
#include <uthash.h>

struct map_entry {
	UT_hash_handle hh;
	_Alignas(uint64_t) char value[]; /* the key is stored after the value */
};

static unsigned char secret[crypto_shorthash_KEYBYTES];

static void choose_secret(void)
{
	if (TEMP_FAILURE_RETRY(getrandom(secret, sizeof(secret), 0)) != sizeof(secret))
		abort();
}

static unsigned hash_of(const void *key, size_t size)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	uint64_t hash;

	pthread_once(&once, choose_secret);
	crypto_shorthash((unsigned char *)&hash, key, size, secret);
	return (unsigned)hash;
}

static struct map_entry *entry_of(const void *value)
{
	return (struct map_entry *)((const char *)value - offsetof(struct map_entry, value));
}

static void *value_of(struct map_entry *entry)
{
	return entry ? entry->value : NULL;
}

void *map_find(const struct map *map, const void *key, size_t key_size)
{
	struct map_entry *entry;

	HASH_FIND(hh, map->entries, key, key_size, entry);
	return value_of(entry);
}

void *map_add(struct map *map, const void *key, size_t key_size, size_t value_size)
{
	unsigned hash = hash_of(key, key_size);
	struct map_entry *entry;

	HASH_FIND_BYHASHVALUE(hh, map->entries, key, key_size, hash, entry);
	if (!entry) {
		entry = xcalloc(1, sizeof(*entry) + value_size + key_size + 1);
		key = memcpy(entry->value + value_size, key, key_size);
		HASH_ADD_KEYPTR_BYHASHVALUE(hh, map->entries, key, key_size, hash, entry);
	}
	return entry->value;
}

void map_remove(struct map *map, void *value)
{
	struct map_entry *entry = entry_of(value);

	HASH_DELETE(hh, map->entries, entry);
	free(entry);
}

void map_clear(struct map *map)
{
	struct map_entry *entry = map->entries;

	HASH_CLEAR(hh, map->entries);
	while (entry)
		free(TAKE_AS(entry, entry->hh.next));
}

size_t map_count(const struct map *map)
{
	return HASH_COUNT(map->entries);
}

const char *map_key(const void *value)
{
	return entry_of(value)->hh.key;
}

void *map_first(const struct map *map)
{
	return value_of(map->entries);
}

void *map_next(const void *value)
{
	return value_of(entry_of(value)->hh.next);
}

void map_move_to_end(struct map *map, void *value)
{
	struct map_entry *entry = entry_of(value);
	const UT_hash_handle before = entry->hh;

	HASH_DELETE(hh, map->entries, entry);
	HASH_ADD_KEYPTR_BYHASHVALUE(hh, map->entries, before.key, before.keylen, before.hashv,
				    entry);
}
