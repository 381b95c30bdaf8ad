#include "log/seal/hasher.h"

#include <openssl/evp.h>
#include <openssl/provider.h>
#include <string.h>

#include "base/memory.h"

static void take_functions(struct hasher *hasher, const OSSL_PROVIDER *provider,
			   const OSSL_DISPATCH *function)
{
	OSSL_FUNC_digest_newctx_fn *make = NULL;

	for (; function->function_id; function++) {
		if (function->function_id == OSSL_FUNC_DIGEST_NEWCTX)
			make = OSSL_FUNC_digest_newctx(function);
		else if (function->function_id == OSSL_FUNC_DIGEST_INIT)
			hasher->begin = OSSL_FUNC_digest_init(function);
		else if (function->function_id == OSSL_FUNC_DIGEST_UPDATE)
			hasher->add = OSSL_FUNC_digest_update(function);
		else if (function->function_id == OSSL_FUNC_DIGEST_FINAL)
			hasher->finish = OSSL_FUNC_digest_final(function);
		else if (function->function_id == OSSL_FUNC_DIGEST_FREECTX)
			hasher->release = OSSL_FUNC_digest_freectx(function);
	}
	if (make && hasher->begin && hasher->add && hasher->finish && hasher->release)
		hasher->context = make(OSSL_PROVIDER_get0_provider_ctx(provider));
}

static void find_functions(struct hasher *hasher)
{
	const OSSL_PROVIDER *provider = EVP_MD_get0_provider(hasher->algorithm);
	int transient;
	const OSSL_ALGORITHM *all =
		OSSL_PROVIDER_query_operation(provider, OSSL_OP_DIGEST, &transient);

	for (const OSSL_ALGORITHM *one = all; one && one->algorithm_names && !hasher->context;
	     one++) {
		AUTO_FREE char *name =
			xmemdup(one->algorithm_names, strcspn(one->algorithm_names, ":"));

		if (EVP_MD_is_a(hasher->algorithm, name))
			take_functions(hasher, provider, one->implementation);
	}
	OSSL_PROVIDER_unquery_operation(provider, OSSL_OP_DIGEST, all);
}

int hasher_init(struct hasher *hasher, struct error *err)
{
	*hasher = (struct hasher){ .algorithm = EVP_MD_fetch(NULL, "SHA2-256", NULL) };
	if (hasher->algorithm)
		find_functions(hasher);
	if (!hasher->context)
		return fail(err, "OpenSSL offers no SHA-256; check the providers in openssl.cnf");
	return 0;
}

void hasher_clear(struct hasher *hasher)
{
	if (hasher->context)
		hasher->release(hasher->context);
	EVP_MD_free(hasher->algorithm);
	*hasher = (struct hasher){ 0 };
}

void hash_pair(struct hasher *hasher, const void *first, size_t first_size, const void *second,
	       size_t second_size, uint8_t out[HASH_SIZE])
{
	size_t size;

	/* Only a provider that has failed its own self-test can fail these. */
	if (!hasher->begin(hasher->context, NULL) ||
	    !hasher->add(hasher->context, first, first_size) ||
	    !hasher->add(hasher->context, second, second_size) ||
	    !hasher->finish(hasher->context, out, &size, HASH_SIZE))
		abort();
}
