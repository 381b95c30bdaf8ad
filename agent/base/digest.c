#include "base/digest.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <sys/stat.h>

#include "base/memory.h"

#define CHUNK (256 << 10)

DEFINE_AUTO(EVP_MD_CTX, EVP_MD_CTX_free)

/* Fetched once, since OpenSSL would otherwise search its providers for every digest. */
static EVP_MD *algorithm;

static void fetch_algorithm(void)
{
	algorithm = EVP_MD_fetch(NULL, "SHA2-256", NULL);
}

static const EVP_MD *sha256(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, fetch_algorithm);
	return algorithm;
}

void sha256_pair(const void *first, size_t first_size, const void *second, size_t second_size,
		 uint8_t out[SHA256_SIZE])
{
	AUTO(EVP_MD_CTX_free_auto) EVP_MD_CTX *context = EVP_MD_CTX_new();

	if (!context || !EVP_DigestInit_ex(context, sha256(), NULL) ||
	    !EVP_DigestUpdate(context, first, first_size) ||
	    !EVP_DigestUpdate(context, second, second_size) ||
	    !EVP_DigestFinal_ex(context, out, NULL)) {
		warn("OpenSSL offers no SHA-256; check the providers in openssl.cnf");
		abort();
	}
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
	if (!context || !EVP_DigestInit_ex(context, sha256(), NULL))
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
