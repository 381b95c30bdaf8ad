/* Checkpoints: C2SP signed notes (v1.0.0) over the tree. Origin and key name are bailiff/LOG_ID. */
#pragma once

#include "log/seal/key.h"
#include "log/seal/merkle.h"

/* In the state directory, a copy of the latest. */
#define CHECKPOINT_FILE "checkpoint"
#define CHECKPOINT_LIMIT (64 << 10)
#define LOG_ID_LIMIT 64

struct checkpoint {
	char log_id[LOG_ID_LIMIT + 1];
	uint64_t size;
	uint8_t root[HASH_SIZE];
	char *note;
	size_t signed_size; /* how much of the note the signatures cover */
};

/* The note, which the caller frees. */
char *checkpoint_sign(const struct host_key *key, const char *log_id, uint64_t size,
		      const uint8_t root[HASH_SIZE]);
/* Replaces what `out` held. Checks the form alone. */
int checkpoint_parse(const void *note, size_t size, struct checkpoint *out, struct error *err);
int checkpoint_read(const char *path, struct checkpoint *out, struct error *err);
/* All zeroes if the state directory has none that can be read. */
void checkpoint_read_latest(const char *state_dir, struct checkpoint *out);
void checkpoint_clear(struct checkpoint *checkpoint);

/* The one of `keys` that signed it, or NULL. Signatures of others, such as witnesses, may follow.
 */
const struct public_key *checkpoint_signer(const struct checkpoint *checkpoint,
					   const struct public_keys *keys);
bool checkpoint_matches(const struct checkpoint *checkpoint, const struct merkle *tree);
bool log_id_is_sound(const char *log_id);
