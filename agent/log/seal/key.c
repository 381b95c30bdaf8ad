#include "log/seal/key.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/pem.h>
#include <openssl/sha.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "log/files.h"

#define KEY_FILE_LIMIT (1 << 20)
#define SECRET_FILE "host.key"

DEFINE_AUTO(BIO, BIO_free)
DEFINE_AUTO(EVP_MD_CTX, EVP_MD_CTX_free)
DEFINE_AUTO(EVP_PKEY, EVP_PKEY_free)

static const char blob_prefix[] = "\0\0\0\x0b" KEY_TYPE "\0\0\0\x20";

int host_key_load(const char *state_dir, struct host_key *key, struct error *err)
{
	AUTO_FREE char *path = xasprintf("%s/" SECRET_FILE, state_dir);
	AUTO_FREE char *text = NULL;
	AUTO(BIO_free_auto) BIO *input = NULL;
	size_t size, public_size = PUBLIC_KEY_SIZE;

	if (file_read(AT_FDCWD, path, KEY_FILE_LIMIT, &text, &size, err) < 0)
		return -1;
	input = BIO_new_mem_buf(text, (int)size);
	/* The empty passphrase keeps OpenSSL from asking a terminal for one. */
	key->secret = PEM_read_bio_PrivateKey(input, NULL, NULL, "");
	explicit_bzero(text, size);
	if (!key->secret || !EVP_PKEY_is_a(key->secret, "ED25519") ||
	    !EVP_PKEY_get_raw_public_key(key->secret, key->public.bytes, &public_size))
		return fail(err,
			    "%s is not an Ed25519 key as `openssl genpkey -algorithm ed25519` "
			    "writes it; restore it, or remove it to have a new one made",
			    path);
	return 0;
}

static int make_secret(const struct log_dir *dir, struct error *err)
{
	AUTO(EVP_PKEY_free_auto) EVP_PKEY *secret = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
	AUTO(BIO_free_auto) BIO *output = BIO_new(BIO_s_mem());
	char *text;

	if (!secret || !output ||
	    !PEM_write_bio_PrivateKey(output, secret, NULL, NULL, 0, NULL, NULL) ||
	    BIO_write(output, "", 1) != 1)
		return fail(
			err,
			"OpenSSL cannot make an Ed25519 key; check the providers in openssl.cnf");
	BIO_get_mem_data(output, &text);
	return log_dir_store(dir, SECRET_FILE, text, 0600, true, err);
}

/* Writes host.pub. A replaced key moves to host.pub.old, so that old checkpoints still verify. */
static int publish(const struct log_dir *dir, const struct public_key *key, struct error *err)
{
	AUTO_FREE char *text = public_key_text(key);
	AUTO_FREE char *line = xasprintf("%s bailiff\n", text);
	AUTO_FREE char *present = NULL, *retired = NULL, *all = NULL;
	struct error ignored;

	if (file_read(dir->fd, PUBLIC_FILE, KEY_FILE_LIMIT, &present, NULL, &ignored) == 0) {
		if (strncmp(present, text, strlen(text)) == 0)
			return 0;
		if (file_read(dir->fd, RETIRED_FILE, KEY_FILE_LIMIT, &retired, NULL, err) < 0 &&
		    err->code != ENOENT)
			return -1;
		all = xasprintf("%s%.*s\n", retired ? retired : "", (int)strcspn(present, "\n"),
				present);
		if (strncmp(present, KEY_TYPE " ", strlen(KEY_TYPE " ")) == 0 &&
		    log_dir_store(dir, RETIRED_FILE, all, 0644, true, err) < 0)
			return -1;
	}
	return log_dir_store(dir, PUBLIC_FILE, line, 0644, true, err);
}

int host_key_provide(const char *state_dir, struct host_key *key, struct error *err)
{
	AUTO(log_dir_close) struct log_dir dir = LOG_DIR_INIT;

	if (log_dir_open_path(state_dir, &dir, err) < 0)
		return -1;
	if (host_key_load(state_dir, key, err) < 0 &&
	    (err->code != ENOENT || make_secret(&dir, err) < 0 ||
	     host_key_load(state_dir, key, err) < 0))
		return -1;
	return publish(&dir, &key->public, err);
}

void host_key_clear(struct host_key *key)
{
	EVP_PKEY_free(TAKE(key->secret));
}

void host_key_sign(const struct host_key *key, const void *message, size_t size,
		   uint8_t signature[SIGNATURE_SIZE])
{
	AUTO(EVP_MD_CTX_free_auto) EVP_MD_CTX *context = EVP_MD_CTX_new();
	size_t length = SIGNATURE_SIZE;

	/* With the key in hand, only a lack of memory can fail these. */
	if (!context || EVP_DigestSignInit(context, NULL, NULL, NULL, key->secret) != 1 ||
	    EVP_DigestSign(context, signature, &length, message, size) != 1)
		abort();
}

bool public_key_verify(const struct public_key *key, const void *message, size_t size,
		       const uint8_t signature[SIGNATURE_SIZE])
{
	AUTO(EVP_MD_CTX_free_auto) EVP_MD_CTX *context = EVP_MD_CTX_new();
	AUTO(EVP_PKEY_free_auto)
	EVP_PKEY *loaded =
		EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, key->bytes, PUBLIC_KEY_SIZE);

	return context && loaded && EVP_DigestVerifyInit(context, NULL, NULL, NULL, loaded) == 1 &&
	       EVP_DigestVerify(context, signature, SIGNATURE_SIZE, message, size) == 1;
}

void public_key_blob(const struct public_key *key, uint8_t blob[KEY_BLOB_SIZE])
{
	memcpy(mempcpy(blob, blob_prefix, sizeof(blob_prefix) - 1), key->bytes, PUBLIC_KEY_SIZE);
}

char *public_key_text(const struct public_key *key)
{
	uint8_t blob[KEY_BLOB_SIZE];
	AUTO_FREE char *encoded = NULL;

	public_key_blob(key, blob);
	encoded = base64_encode(blob, sizeof(blob));
	return xasprintf(KEY_TYPE " %s", encoded);
}

char *public_key_fingerprint(const struct public_key *key)
{
	uint8_t blob[KEY_BLOB_SIZE], digest[SHA256_DIGEST_LENGTH];
	AUTO_FREE char *encoded = NULL;

	public_key_blob(key, blob);
	encoded = base64_encode(SHA256(blob, sizeof(blob), digest), sizeof(digest));
	return xasprintf("SHA256:%.*s", (int)strcspn(encoded, "="), encoded);
}

static bool parse_line(const char *line, struct public_key *key)
{
	const char *at = strstr(line, KEY_TYPE " ");
	uint8_t blob[KEY_BLOB_SIZE];

	if (!at)
		return false;
	at += strlen(KEY_TYPE " ");
	if (!base64_decode(at, strcspn(at, " \t\r"), blob, sizeof(blob)))
		return false;
	memcpy(key->bytes, blob + sizeof(blob) - PUBLIC_KEY_SIZE, PUBLIC_KEY_SIZE);
	return memcmp(blob, blob_prefix, sizeof(blob_prefix) - 1) == 0;
}

int public_keys_parse(const char *text, struct public_keys *keys, struct error *err)
{
	AUTO_FREE char *copy = xstrdup(text);
	size_t before = keys->count, number = 0;

	for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
		struct public_key key;

		number++;
		if (!line[strspn(line, " \t\r")] || *line == '#')
			continue;
		if (!parse_line(line, &key))
			return fail(err, "line %zu is not an " KEY_TYPE " key, as in " PUBLIC_FILE,
				    number);
		VEC_PUSH(keys, key);
	}
	return keys->count > before ? 0 : fail(err, "there is no key in it");
}

int public_keys_read(const char *path, struct public_keys *keys, struct error *err)
{
	AUTO_FREE char *text = NULL;

	if (file_read_privileged(path, KEY_FILE_LIMIT, &text, NULL, err) < 0)
		return -1;
	return public_keys_parse(text, keys, err) < 0 ? add_context(err, "%s", path) : 0;
}

int public_keys_of_host(const char *state_dir, struct public_keys *keys, struct error *err)
{
	AUTO_FREE char *present = xasprintf("%s/" PUBLIC_FILE, state_dir);
	AUTO_FREE char *retired = xasprintf("%s/" RETIRED_FILE, state_dir);

	if (public_keys_read(present, keys, err) < 0)
		return -1;
	return public_keys_read(retired, keys, err) < 0 && err->code != ENOENT ? -1 : 0;
}

void public_keys_clear(struct public_keys *keys)
{
	free(keys->items);
	*keys = (struct public_keys){ 0 };
}
