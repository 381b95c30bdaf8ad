/* For SHA256_Init() and its kin, which OpenSSL 3 marks as deprecated. */
#define OPENSSL_API_COMPAT 10101

#include "base/digest.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <sys/stat.h>

#include "base/memory.h"

#define CHUNK (256 << 10)

DEFINE_AUTO(EVP_MD_CTX, EVP_MD_CTX_free)

/* Not through EVP, which allocates a context for each digest. Every record takes three. */
void sha256_pair(const void *first, size_t first_size, const void *second, size_t second_size,
		 uint8_t out[SHA256_SIZE])
{
	SHA256_CTX context;

	SHA256_Init(&context);
	SHA256_Update(&context, first, first_size);
	SHA256_Update(&context, second, second_size);
	SHA256_Final(out, &context);
}

int open_file_digest_within(int fd, const char *path, struct wait *wait, uint8_t out[SHA256_SIZE],
			    struct error *err)
{
	AUTO(EVP_MD_CTX_free_auto) EVP_MD_CTX *context = EVP_MD_CTX_new();
	AUTO_FREE char *chunk = xreallocarray(NULL, CHUNK, 1);
	struct stat status;
	ssize_t got;

	if (fstat(fd, &status) < 0)
		return fail_errno(err, "cannot examine %s", path);
	if (!S_ISREG(status.st_mode))
		return fail(err, "%s is not a plain file", path);
	if (!context || !EVP_DigestInit_ex(context, EVP_sha256(), NULL))
		return fail(err, "OpenSSL offers no SHA-256");
	while ((got = TEMP_FAILURE_RETRY(read(fd, chunk, CHUNK))) > 0) {
		EVP_DigestUpdate(context, chunk, got);
		if (wait && wait_check(wait, err) < 0)
			return -1;
	}
	if (got < 0)
		return fail_errno(err, "cannot read %s", path);
	EVP_DigestFinal_ex(context, out, NULL);
	return 0;
}

int open_file_digest(int fd, const char *path, uint8_t out[SHA256_SIZE], struct error *err)
{
	return open_file_digest_within(fd, path, NULL, out, err);
}

int file_digest(int dir, const char *path, int flags, uint8_t out[SHA256_SIZE], struct error *err)
{
	AUTO_CLOSE int fd = openat(dir, path, flags | O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

	return fd < 0 ? fail_errno(err, "cannot open %s", path)
		      : open_file_digest(fd, path, out, err);
}
