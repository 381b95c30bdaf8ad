/* The host's Ed25519 key, and public keys in OpenSSH's notation. */
#pragma once

#include <openssl/types.h>
#include <stdint.h>

#include "base/memory.h"

#define PUBLIC_FILE "host.pub"
#define RETIRED_FILE "host.pub.old"
#define PUBLIC_KEY_SIZE 32
#define SIGNATURE_SIZE 64
#define KEY_TYPE "ssh-ed25519"
/* The size of a key in SSH's wire format: the type and the key, each after its length. */
#define KEY_BLOB_SIZE (4 + sizeof(KEY_TYPE) - 1 + 4 + PUBLIC_KEY_SIZE)

struct public_key {
	uint8_t bytes[PUBLIC_KEY_SIZE];
};

struct public_keys {
	struct public_key *items;
	size_t count, capacity;
};

struct host_key {
	EVP_PKEY *secret;
	struct public_key public;
};

int host_key_load(const char *state_dir, struct host_key *key, struct error *err);
/* Makes host.key if there is none, and keeps host.pub and host.pub.old in step with it. */
int host_key_provide(const char *state_dir, struct host_key *key, struct error *err);
void host_key_clear(struct host_key *key);
void host_key_sign(const struct host_key *key, const void *message, size_t size,
		   uint8_t signature[SIGNATURE_SIZE]);

bool public_key_verify(const struct public_key *key, const void *message, size_t size,
		       const uint8_t signature[SIGNATURE_SIZE]);
void public_key_blob(const struct public_key *key, uint8_t blob[KEY_BLOB_SIZE]);
/* These return "ssh-ed25519 BASE64", and "SHA256:BASE64" as in `ssh-keygen -l`. Free each. */
char *public_key_text(const struct public_key *key);
char *public_key_fingerprint(const struct public_key *key);

/* Each adds to `keys`. The text has a key on each line, as a .pub or allowed_signers file does. */
int public_keys_parse(const char *text, struct public_keys *keys, struct error *err);
int public_keys_read(const char *path, struct public_keys *keys, struct error *err);
/* Adds the host's present key and its retired ones to `keys`. */
int public_keys_of_host(const char *state_dir, struct public_keys *keys, struct error *err);
void public_keys_clear(struct public_keys *keys);
