/* A bundle's files as they are written, SHA256SUMS, and its signature in OpenSSH's format. */
#pragma once

#include "base/digest.h"
#include "base/map.h"
#include "log/seal/key.h"

#define SUMS_FILE "SHA256SUMS"
#define SIGNATURE_FILE "SHA256SUMS.sig"
#define SIGNATURE_NAMESPACE "bailiff"
#define SUMS_LIMIT (64 << 20)

struct output {
	int dir;         /* -1 to take only the digests */
	struct map sums; /* of each file that is closed */
	int error;       /* the first errno of any of them */
};

/* Never fails: look at `error` after fclose(). */
FILE *output_open(struct output *output, const char *name);
void output_put(struct output *output, const char *name, const void *bytes, size_t size);

/* The caller frees it. */
char *sums_format(const struct map *sums);
/* Adds to `sums`. Takes only names that stay inside the bundle, each once. */
int sums_parse(const char *text, struct map *sums, struct error *err);

/* The caller frees it. */
char *signature_make(const struct host_key *key, const void *message, size_t size);
/* The one of `keys` that made it, or NULL. */
const struct public_key *signature_signer(const char *armoured, const void *message, size_t size,
					  const struct public_keys *keys);
