/* A bundle's files as they are written, SHA256SUMS, and its signature in OpenSSH's format. */
#pragma once

#include "base/digest.h"
#include "log/seal/key.h"
#include "reports/evidence/text_map.h"

#define SUMS_FILE "SHA256SUMS"
#define SIGNATURE_FILE "SHA256SUMS.sig"
#define SIGNATURE_NAMESPACE "bailiff"
#define SUMS_LIMIT (64 << 20)

/* From the names of files to their digests. */
#define NO_SUMS TEXT_MAP(uint8_t[SHA256_SIZE])

struct output {
	int dir;              /* -1 to take only the digests */
	struct text_map sums; /* of each file that is closed */
	int error;            /* the first errno of any of them */
};

/* Never fails: look at `error` after fclose(). */
FILE *output_open(struct output *output, const char *name);
void output_put(struct output *output, const char *name, const void *bytes, size_t size);

/* The file's digest, or NULL. */
const uint8_t *sums_find(const struct text_map *sums, const char *name);
/* The caller frees it. */
char *sums_format(const struct text_map *sums);
/* Adds to `sums`. Takes only names that stay inside the bundle, each once. */
int sums_parse(const char *text, struct text_map *sums, struct error *err);

/* The caller frees it. */
char *signature_make(const struct host_key *key, const void *message, size_t size);
/* The one of `keys` that made it, or NULL. */
const struct public_key *signature_signer(const char *armoured, const void *message, size_t size,
					  const struct public_keys *keys);
