#include "log/seal/checkpoint.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

#define SIZE_DIGITS 18
#define LOG_ID_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789"

bool log_id_is_sound(const char *log_id)
{
	size_t length = strspn(log_id, LOG_ID_LETTERS);

	return length && length <= LOG_ID_LIMIT && !log_id[length];
}

void note_key_id(const char *name, enum note_key_type type, const struct public_key *key,
		 uint8_t out[KEY_ID_SIZE])
{
	AUTO_FREE char *head = xasprintf("%s\n%c", name, type);
	uint8_t digest[SHA256_SIZE];

	sha256_pair(head, strlen(head), key->bytes, PUBLIC_KEY_SIZE, digest);
	memcpy(out, digest, KEY_ID_SIZE);
}

static void key_id(const char *log_id, const struct public_key *key, uint8_t out[KEY_ID_SIZE])
{
	AUTO_FREE char *origin = xasprintf(CHECKPOINT_ORIGIN "%s", log_id);

	note_key_id(origin, NOTE_KEY_PLAIN, key, out);
}

char *checkpoint_sign(const struct host_key *key, const char *log_id, uint64_t size,
		      const uint8_t root[HASH_SIZE])
{
	AUTO_FREE char *root_text = base64_encode(root, HASH_SIZE);
	AUTO_FREE char *text =
		xasprintf(CHECKPOINT_ORIGIN "%s\n%" PRIu64 "\n%s\n", log_id, size, root_text);
	AUTO_FREE char *signature_text = NULL;
	uint8_t signature[KEY_ID_SIZE + SIGNATURE_SIZE];

	key_id(log_id, &key->public, signature);
	host_key_sign(key, text, strlen(text), signature + KEY_ID_SIZE);
	signature_text = base64_encode(signature, sizeof(signature));
	return xasprintf("%s\n" NOTE_DASH CHECKPOINT_ORIGIN "%s %s\n", text, log_id,
			 signature_text);
}

static bool parse_text(const char *at, struct checkpoint *out)
{
	size_t length;

	if (strncmp(at, CHECKPOINT_ORIGIN, strlen(CHECKPOINT_ORIGIN)) != 0)
		return false;
	at += strlen(CHECKPOINT_ORIGIN);
	length = strspn(at, LOG_ID_LETTERS);
	if (!length || length > LOG_ID_LIMIT || at[length] != '\n')
		return false;
	memcpy(out->log_id, at, length);
	at += length + 1;
	length = strspn(at, "0123456789");
	if (!length || length > SIZE_DIGITS || at[length] != '\n' || (*at == '0' && length > 1))
		return false;
	out->size = strtoull(at, NULL, 10);
	at += length + 1;
	return base64_decode(at, strcspn(at, "\n"), out->root, HASH_SIZE);
}

int checkpoint_parse(const void *note, size_t size, struct checkpoint *out, struct error *err)
{
	AUTO_FREE char *text = xmemdup(note, size > CHECKPOINT_LIMIT ? 0 : size);
	struct checkpoint parsed = { 0 };
	const char *blank = strstr(text, "\n\n" NOTE_DASH);

	if (!blank || strlen(text) != size || text[size - 1] != '\n' || !parse_text(text, &parsed))
		return fail(err, "it is not a checkpoint of bailiff's");
	parsed.signed_size = blank + 1 - text;
	parsed.note = TAKE(text);
	checkpoint_clear(out);
	*out = parsed;
	return 0;
}

int checkpoint_read(const char *path, struct checkpoint *out, struct error *err)
{
	AUTO_FREE char *note = NULL;
	size_t size;

	if (file_read_privileged(path, CHECKPOINT_LIMIT, &note, &size, err) < 0)
		return -1;
	return checkpoint_parse(note, size, out, err) < 0 ? add_context(err, "%s", path) : 0;
}

void checkpoint_read_latest(const char *state_dir, struct checkpoint *out)
{
	AUTO_FREE char *path = xasprintf("%s/" CHECKPOINT_FILE, state_dir);
	struct error ignored;

	checkpoint_clear(out);
	checkpoint_read(path, out, &ignored);
}

void checkpoint_clear(struct checkpoint *checkpoint)
{
	free(checkpoint->note);
	*checkpoint = (struct checkpoint){ 0 };
}

const struct public_key *checkpoint_signer(const struct checkpoint *checkpoint,
					   const struct public_keys *keys)
{
	AUTO_FREE char *start =
		xasprintf("\n" NOTE_DASH CHECKPOINT_ORIGIN "%s ", checkpoint->log_id);
	const char *at = checkpoint->note + checkpoint->signed_size;
	uint8_t signature[KEY_ID_SIZE + SIGNATURE_SIZE], id[KEY_ID_SIZE];

	while ((at = strstr(at, start))) {
		at += strlen(start);
		if (!base64_decode(at, strcspn(at, "\n"), signature, sizeof(signature)))
			continue;
		VEC_EACH (key, keys) {
			key_id(checkpoint->log_id, key, id);
			if (memcmp(id, signature, KEY_ID_SIZE) == 0 &&
			    public_key_verify(key, checkpoint->note, checkpoint->signed_size,
					      signature + KEY_ID_SIZE))
				return key;
		}
	}
	return NULL;
}

bool checkpoint_matches(const struct checkpoint *checkpoint, const struct merkle *tree)
{
	uint8_t root[HASH_SIZE];

	merkle_root(tree, root);
	return checkpoint->size == tree->size && memcmp(root, checkpoint->root, HASH_SIZE) == 0;
}
