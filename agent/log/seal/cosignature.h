/* Witnesses' keys and their signatures on checkpoints, as C2SP's tlog-cosignature has them. */
#pragma once

#include "log/seal/checkpoint.h"

#define WITNESS_NAME_LIMIT 200

struct witness_key {
	char name[WITNESS_NAME_LIMIT + 1]; /* printable ASCII, with no quote or backslash */
	struct public_key key;
};

struct witness_keys {
	struct witness_key *items;
	size_t count, capacity;
};

/* Takes a verifier key: NAME+ID+KEY. */
int witness_key_parse(const char *text, struct witness_key *out, struct error *err);
/* Adds a verifier key, or those of a file that has one on each line. */
int witness_keys_add(const char *key_or_path, struct witness_keys *keys, struct error *err);
/* The host's key as a witness must be told it, for this log. The caller frees it. */
char *log_verifier_key(const char *log_id, const struct public_key *key);

/*
 * Whose the note's last line says that it is, and the time that it gives. It checks no signature.
 * Returns the name for the caller to free, or NULL if that line is no cosignature.
 */
char *cosignature_last(const struct checkpoint *checkpoint, uint64_t *seconds);
/*
 * Looks in `lines` for the witness's valid signature on the checkpoint. Returns that line for the
 * caller to free, or NULL. `*seconds` gets the time that the witness gave.
 */
char *cosignature_find(const struct checkpoint *checkpoint, const char *lines,
		       const struct witness_key *witness, uint64_t *seconds);
