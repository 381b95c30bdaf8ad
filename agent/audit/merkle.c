#include "audit/merkle.h"

#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

int hasher_init(struct hasher *hasher, struct error *err)
{
	hasher->algorithm = EVP_MD_fetch(NULL, "SHA2-256", NULL);
	hasher->context = EVP_MD_CTX_new();
	if (!hasher->algorithm || !hasher->context)
		return fail(err, "OpenSSL offers no SHA-256; check the providers in openssl.cnf");
	return 0;
}

void hasher_clear(struct hasher *hasher)
{
	EVP_MD_CTX_free(hasher->context);
	EVP_MD_free(hasher->algorithm);
	*hasher = (struct hasher){ 0 };
}

void hash_pair(struct hasher *hasher, const void *first, size_t first_size, const void *second,
	       size_t second_size, uint8_t out[HASH_SIZE])
{
	/* With the algorithm in hand, only a lack of memory can fail these. */
	if (!EVP_DigestInit_ex2(hasher->context, hasher->algorithm, NULL) ||
	    !EVP_DigestUpdate(hasher->context, first, first_size) ||
	    !EVP_DigestUpdate(hasher->context, second, second_size) ||
	    !EVP_DigestFinal_ex(hasher->context, out, NULL))
		abort();
}

void merkle_append(struct merkle *tree, struct hasher *hasher, const void *record, size_t size,
		   uint8_t leaf[HASH_SIZE])
{
	static const uint8_t leaf_prefix = 0, node_prefix = 1;
	size_t last = merkle_frontier_count(tree->size);

	hash_pair(hasher, &leaf_prefix, 1, record, size, leaf);
	memcpy(tree->frontier[last], leaf, HASH_SIZE);
	/* Each carry in size + 1 joins two subtrees of one size, which lie side by side. */
	for (uint64_t carry = tree->size++; carry & 1; carry >>= 1) {
		uint8_t *children = (uint8_t *)tree->frontier + --last * HASH_SIZE;

		hash_pair(hasher, &node_prefix, 1, children, 2 * HASH_SIZE, children);
	}
}
