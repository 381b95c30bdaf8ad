/*
 * SHA-256 for many short inputs. It calls the provider that OpenSSL chooses, such as the FIPS one,
 * without the EVP layer, which frees and allocates a context for every digest.
 */
#pragma once

#include <openssl/core_dispatch.h>
#include <openssl/types.h>
#include <stddef.h>
#include <stdint.h>

#include "base/digest.h"

#define HASH_SIZE SHA256_SIZE

struct hasher {
	EVP_MD *algorithm; /* keeps the provider loaded */
	void *context;
	OSSL_FUNC_digest_init_fn *begin;
	OSSL_FUNC_digest_update_fn *add;
	OSSL_FUNC_digest_final_fn *finish;
	OSSL_FUNC_digest_freectx_fn *release;
};

/* Call hasher_clear() even if this fails. */
int hasher_init(struct hasher *hasher, struct error *err);
void hasher_clear(struct hasher *hasher);
/* SHA-256(first || second). `out` may be one of them. */
void hash_pair(struct hasher *hasher, const void *first, size_t first_size, const void *second,
	       size_t second_size, uint8_t out[HASH_SIZE]);
