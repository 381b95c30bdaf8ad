/*
 * libcrypto's functions, each of which loads the library when it is first called. Linking it would
 * cost every `run`, which needs none of them, as much as the rest of its start. A function that is
 * missing here still works, but brings that cost back.
 */
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/provider.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include "base/library.h"

#define FILE_NAME "libcrypto.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION)

/* Hidden, so that other libraries' calls go straight to libcrypto. */
#define FORWARD(type, name, parameters, ...)                                                       \
	__attribute__((visibility("hidden"))) type name parameters                                 \
	{                                                                                          \
		static void *function;                                                             \
                                                                                                   \
		return ((__typeof__(name) *)library_function(FILE_NAME, #name, &function))(        \
			__VA_ARGS__);                                                              \
	}

/* clang-format off */
typedef const unsigned char *input;
typedef unsigned char *output;

FORWARD(int, BIO_free, (BIO *a), a)
FORWARD(BIO *, BIO_new_mem_buf, (const void *buf, int len), buf, len)
FORWARD(int, PEM_read_bio, (BIO *bp, char **name, char **header, output *data, long *len),
	bp, name, header, data, len)
FORWARD(int, EVP_DecodeBlock, (output t, input f, int n), t, f, n)
FORWARD(int, EVP_EncodeBlock, (output t, input f, int n), t, f, n)
FORWARD(int, OPENSSL_hexstr2buf_ex,
	(output buf, size_t buf_n, size_t *buflen, const char *str, const char sep),
	buf, buf_n, buflen, str, sep)
FORWARD(int, RAND_priv_bytes, (output buf, int num), buf, num)

FORWARD(output, SHA1, (input d, size_t n, output md), d, n, md)
FORWARD(output, SHA256, (input d, size_t n, output md), d, n, md)
FORWARD(output, SHA512, (input d, size_t n, output md), d, n, md)
FORWARD(const EVP_MD *, EVP_sha256, (void))
FORWARD(EVP_MD *, EVP_MD_fetch, (OSSL_LIB_CTX *ctx, const char *algorithm, const char *properties),
	ctx, algorithm, properties)
FORWARD(void, EVP_MD_free, (EVP_MD *md), md)
FORWARD(int, EVP_MD_is_a, (const EVP_MD *md, const char *name), md, name)
FORWARD(const OSSL_PROVIDER *, EVP_MD_get0_provider, (const EVP_MD *md), md)
FORWARD(void *, OSSL_PROVIDER_get0_provider_ctx, (const OSSL_PROVIDER *prov), prov)
FORWARD(const OSSL_ALGORITHM *, OSSL_PROVIDER_query_operation,
	(const OSSL_PROVIDER *prov, int operation_id, int *no_cache), prov, operation_id, no_cache)
FORWARD(void, OSSL_PROVIDER_unquery_operation,
	(const OSSL_PROVIDER *prov, int operation_id, const OSSL_ALGORITHM *algs),
	prov, operation_id, algs)
FORWARD(EVP_MD_CTX *, EVP_MD_CTX_new, (void))
FORWARD(void, EVP_MD_CTX_free, (EVP_MD_CTX *ctx), ctx)
FORWARD(int, EVP_DigestInit_ex, (EVP_MD_CTX *ctx, const EVP_MD *type, ENGINE *impl),
	ctx, type, impl)
FORWARD(int, EVP_DigestUpdate, (EVP_MD_CTX *ctx, const void *d, size_t cnt), ctx, d, cnt)
FORWARD(int, EVP_DigestFinal_ex, (EVP_MD_CTX *ctx, output md, unsigned *s), ctx, md, s)

FORWARD(EVP_PKEY *, EVP_PKEY_new_raw_private_key, (int type, ENGINE *e, input priv, size_t len),
	type, e, priv, len)
FORWARD(EVP_PKEY *, EVP_PKEY_new_raw_public_key, (int type, ENGINE *e, input pub, size_t len),
	type, e, pub, len)
FORWARD(int, EVP_PKEY_get_raw_public_key, (const EVP_PKEY *pkey, output pub, size_t *len),
	pkey, pub, len)
FORWARD(void, EVP_PKEY_free, (EVP_PKEY *pkey), pkey)
FORWARD(int, EVP_DigestSignInit,
	(EVP_MD_CTX *ctx, EVP_PKEY_CTX **pctx, const EVP_MD *type, ENGINE *e, EVP_PKEY *pkey),
	ctx, pctx, type, e, pkey)
FORWARD(int, EVP_DigestSign,
	(EVP_MD_CTX *ctx, output sigret, size_t *siglen, input tbs, size_t tbslen),
	ctx, sigret, siglen, tbs, tbslen)
FORWARD(int, EVP_DigestVerifyInit,
	(EVP_MD_CTX *ctx, EVP_PKEY_CTX **pctx, const EVP_MD *type, ENGINE *e, EVP_PKEY *pkey),
	ctx, pctx, type, e, pkey)
FORWARD(int, EVP_DigestVerify,
	(EVP_MD_CTX *ctx, input sigret, size_t siglen, input tbs, size_t tbslen),
	ctx, sigret, siglen, tbs, tbslen)
/* clang-format on */
