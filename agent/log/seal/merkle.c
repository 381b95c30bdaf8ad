#include "log/seal/merkle.h"

#include <string.h>

void merkle_join(const uint8_t left[HASH_SIZE], const uint8_t right[HASH_SIZE],
		 uint8_t out[HASH_SIZE])
{
	uint8_t head[1 + HASH_SIZE] = { 1 };

	memcpy(head + 1, left, HASH_SIZE);
	sha256_pair(head, sizeof(head), right, HASH_SIZE, out);
}

void merkle_root(const struct merkle *tree, uint8_t out[HASH_SIZE])
{
	size_t count = merkle_frontier_count(tree->size);

	if (!count) {
		sha256_pair("", 0, "", 0, out);
		return;
	}
	memcpy(out, tree->frontier[--count], HASH_SIZE);
	while (count--)
		merkle_join(tree->frontier[count], out, out);
}

bool merkle_graft(struct merkle *tree, unsigned height, const uint8_t root[HASH_SIZE])
{
	size_t last = merkle_frontier_count(tree->size);

	if (height > HEIGHT_LIMIT || tree->size % (1ull << height) || tree->size > INT64_MAX)
		return false;
	memcpy(tree->frontier[last], root, HASH_SIZE);
	/* As in binary addition, each carry joins two neighbouring subtrees of equal size. */
	for (uint64_t carry = tree->size >> height; carry & 1; carry >>= 1, last--)
		merkle_join(tree->frontier[last - 1], tree->frontier[last],
			    tree->frontier[last - 1]);
	tree->size += 1ull << height;
	return true;
}

void merkle_append(struct merkle *tree, const void *record, size_t size, uint8_t leaf[HASH_SIZE])
{
	static const uint8_t leaf_prefix = 0;

	sha256_pair(&leaf_prefix, 1, record, size, leaf);
	merkle_graft(tree, 0, leaf);
}
