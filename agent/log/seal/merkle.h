/* The RFC 6962 tree over the log's records, of which only the right edge is kept. */
#pragma once

#include <stdbool.h>

#include "base/digest.h"

#define HASH_SIZE SHA256_SIZE
#define HEIGHT_LIMIT 59

/* All zeroes is the empty tree. */
struct merkle {
	uint64_t size;
	/* The roots of the complete subtrees, largest first: one for each bit set in `size`. */
	uint8_t frontier[64][HASH_SIZE];
};

static inline size_t merkle_frontier_count(uint64_t size)
{
	return __builtin_popcountll(size);
}

/* `out` may be one of the children. */
void merkle_join(const uint8_t left[HASH_SIZE], const uint8_t right[HASH_SIZE],
		 uint8_t out[HASH_SIZE]);
void merkle_root(const struct merkle *tree, uint8_t out[HASH_SIZE]);
/*
 * Adds 2^height records by their subtree's root. False unless the size is a multiple of 2^height.
 */
bool merkle_graft(struct merkle *tree, unsigned height, const uint8_t root[HASH_SIZE]);
/* Adds a record, and gives its leaf hash. */
void merkle_append(struct merkle *tree, const void *record, size_t size, uint8_t leaf[HASH_SIZE]);
