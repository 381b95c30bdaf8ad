#include "reports/console/guard.h"

#include <fcntl.h>
#include <sodium.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "reports/console/authority.h"

#define RANDOM_BYTES 24
#define TOKEN_SHORTEST 32
#define TOKEN_LONGEST 256
#define TOKEN_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~+/="
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define SPACE " \t\r\n"
#define SCHEME "Bearer "

static int read_token(const char *file, char **out, struct error *err)
{
	AUTO_CLOSE int fd = open(file, O_RDONLY | O_CLOEXEC);
	AUTO_FREE char *text = NULL;
	struct stat status;
	const char *token;
	size_t size, length;

	if (fd < 0 || fstat(fd, &status) < 0)
		return fail_errno(err, "cannot open the token's file %s", file);
	if (status.st_mode & (S_IROTH | S_IWOTH))
		return fail(err, "%s is open to every user; put a new token in a file of mode 600",
			    file);
	if (read_all(fd, file, 4096, &text, &size, err) < 0)
		return -1;
	token = text + (starts_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
	token += strspn(token, SPACE);
	length = strspn(token, TOKEN_LETTERS);
	if (length < TOKEN_SHORTEST || length > TOKEN_LONGEST ||
	    token + length + strspn(token + length, SPACE) != text + size)
		return fail(err,
			    "%s must hold one word of %d to %d characters, in hex or base64; make "
			    "one with `openssl rand -hex 24`",
			    file, TOKEN_SHORTEST, TOKEN_LONGEST);
	*out = xmemdup(token, length);
	return 0;
}

int guard_take_token(struct guard *guard, const char *file, struct error *err)
{
	unsigned char bytes[crypto_hash_sha256_BYTES];
	AUTO_FREE char *seed = NULL;

	if (sodium_init() < 0)
		return fail(err, "cannot start libsodium");
	if (file && read_token(file, &guard->token, err) < 0)
		return -1;
	if (!file) {
		randombytes_buf(bytes, RANDOM_BYTES);
		guard->token = text_hex(bytes, RANDOM_BYTES);
	}
	seed = xasprintf(PASS_COOKIE " %s", guard->token);
	crypto_hash_sha256(bytes, (unsigned char *)seed, strlen(seed));
	guard->pass = text_hex(bytes, sizeof(bytes));
	return 0;
}

int guard_allow_host(struct guard *guard, const char *name, struct error *err)
{
	struct authority authority;

	if (!authority_parse(name, &authority) || authority.port >= 0 || strpbrk(name, "*,"))
		return fail(err, "\"%s\" is not one host's name, such as console.example.com",
			    name);
	strings_add(&guard->hosts, authority.host);
	return 0;
}

void guard_clear(struct guard *guard)
{
	free(TAKE(guard->token));
	free(TAKE(guard->pass));
	strings_clear(&guard->hosts);
}

/*
 * Another site can point a name of its own at this server, but cannot make an address its own. Any
 * port will do, since a tunnel changes it.
 */
bool guard_admits_host(const struct guard *guard, const char *value)
{
	struct authority authority;

	if (!value || !authority_parse(value, &authority))
		return false;
	VEC_EACH (host, &guard->hosts)
		if (strcasecmp(*host, authority.host) == 0)
			return true;
	return guard->any_address ? authority.address.any.sa_family != AF_UNSPEC
				  : authority_is_loopback(&authority);
}

/* Compares digests, so that the time tells nothing of the secret, not even its length. */
static bool is_secret(const char *given, size_t length, const char *secret)
{
	unsigned char one[crypto_hash_sha256_BYTES], other[crypto_hash_sha256_BYTES];

	crypto_hash_sha256(one, (const unsigned char *)given, length);
	crypto_hash_sha256(other, (const unsigned char *)secret, strlen(secret));
	return sodium_memcmp(one, other, sizeof(one)) == 0;
}

bool guard_sees_token(const struct guard *guard, const char *value)
{
	if (!value || strncasecmp(value, SCHEME, strlen(SCHEME)) != 0)
		return false;
	value += strlen(SCHEME);
	return is_secret(value, strlen(value), guard->token);
}

/* Looks at each cookie of that name, since a server on another port can add one. */
bool guard_sees_pass(const struct guard *guard, const char *value)
{
	while (value && (value = strstr(value, PASS_COOKIE "="))) {
		value += strlen(PASS_COOKIE "=");
		if (is_secret(value, strcspn(value, ";="), guard->pass))
			return true;
	}
	return false;
}
