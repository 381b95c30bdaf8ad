#include "log/seal/cosignature.h"

#include <endian.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define KEY_FILE_LIMIT (1 << 20)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static char *verifier_key(const char *name, enum note_key_type type, const struct public_key *key)
{
	uint8_t id[KEY_ID_SIZE], typed[1 + PUBLIC_KEY_SIZE] = { type };
	AUTO_FREE char *hex = NULL, *encoded = NULL;

	note_key_id(name, type, key, id);
	memcpy(typed + 1, key->bytes, PUBLIC_KEY_SIZE);
	hex = text_hex(id, sizeof(id));
	encoded = base64_encode(typed, sizeof(typed));
	return xasprintf("%s+%s+%s", name, hex, encoded);
}

char *log_verifier_key(const char *log_id, const struct public_key *key)
{
	AUTO_FREE char *origin = xasprintf(CHECKPOINT_ORIGIN "%s", log_id);

	return verifier_key(origin, NOTE_KEY_PLAIN, key);
}

/* Some witnesses publish their key under the plain type, and cosign with it all the same. */
int witness_key_parse(const char *text, struct witness_key *out, struct error *err)
{
	const char *encoded = strchr(text, '+');
	uint8_t typed[1 + PUBLIC_KEY_SIZE];
	AUTO_FREE char *again = NULL;
	size_t length = 0;

	while (text[length] > ' ' && text[length] <= '~' && !strchr("+\"\\", text[length]))
		length++;
	encoded = encoded ? strchr(encoded + 1, '+') : NULL;
	if (!length || length > WITNESS_NAME_LIMIT || text[length] != '+' || !encoded ||
	    !base64_decode(encoded + 1, strlen(encoded + 1), typed, sizeof(typed)) ||
	    (*typed != NOTE_KEY_PLAIN && *typed != NOTE_KEY_COSIGNER))
		return fail(err, "it is not a witness's Ed25519 verifier key, which has the form "
				 "NAME+ID+KEY, as its operator publishes it");
	*out = (struct witness_key){ 0 };
	memcpy(out->name, text, length);
	memcpy(out->key.bytes, typed + 1, PUBLIC_KEY_SIZE);
	again = verifier_key(out->name, *typed, &out->key);
	return is(again, text)
		       ? 0
		       : fail(err, "the key of %s does not match its id; copy it again", out->name);
}

int witness_keys_add(const char *key_or_path, struct witness_keys *keys, struct error *err)
{
	size_t before = keys->count, number = 0;
	AUTO_FREE char *text = NULL;
	struct witness_key key;
	char *rest, *line;

	if (strchr(key_or_path, '+') && access(key_or_path, F_OK) < 0) {
		if (witness_key_parse(key_or_path, &key, err) < 0)
			return add_context(err, "%.300s", key_or_path);
		VEC_PUSH(keys, key);
		return 0;
	}
	if (file_read(AT_FDCWD, key_or_path, KEY_FILE_LIMIT, &text, NULL, err) < 0)
		return -1;
	rest = text + (starts_with(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
	while ((line = strsep(&rest, "\n"))) {
		number++;
		line += strspn(line, " \t");
		line[strcspn(line, " \t\r")] = '\0';
		if (!*line || *line == '#')
			continue;
		if (witness_key_parse(line, &key, err) < 0)
			return add_context(err, "%s:%zu", key_or_path, number);
		VEC_PUSH(keys, key);
	}
	return keys->count > before ? 0 : fail(err, "there is no key in %s", key_or_path);
}

#define COSIGNATURE_SIZE (KEY_ID_SIZE + sizeof(uint64_t) + SIGNATURE_SIZE)

static bool decode(const char *encoded, uint8_t bytes[COSIGNATURE_SIZE], uint64_t *seconds)
{
	if (!base64_decode(encoded, strcspn(encoded, "\n"), bytes, COSIGNATURE_SIZE))
		return false;
	memcpy(seconds, bytes + KEY_ID_SIZE, sizeof(*seconds));
	*seconds = be64toh(*seconds);
	return *seconds <= INT64_MAX / NS_PER_SECOND;
}

char *cosignature_last(const struct checkpoint *checkpoint, uint64_t *seconds)
{
	const char *line = memrchr(checkpoint->note, '\n', strlen(checkpoint->note) - 1), *space;
	uint8_t bytes[COSIGNATURE_SIZE];

	if (!line || !starts_with(line, "\n" NOTE_DASH))
		return NULL;
	line += strlen("\n" NOTE_DASH);
	space = strchr(line, ' ');
	return space && decode(space + 1, bytes, seconds) ? xmemdup(line, space - line) : NULL;
}

static bool signs(const struct checkpoint *checkpoint, const struct witness_key *witness,
		  const char *encoded, uint64_t *seconds)
{
	uint8_t bytes[COSIGNATURE_SIZE], id[KEY_ID_SIZE];
	AUTO_FREE char *message = NULL;

	note_key_id(witness->name, NOTE_KEY_COSIGNER, &witness->key, id);
	if (!decode(encoded, bytes, seconds) || memcmp(bytes, id, sizeof(id)) != 0)
		return false;
	message = xasprintf("cosignature/v1\ntime %" PRIu64 "\n%.*s", *seconds,
			    (int)checkpoint->signed_size, checkpoint->note);
	return public_key_verify(&witness->key, message, strlen(message),
				 bytes + KEY_ID_SIZE + sizeof(*seconds));
}

char *cosignature_find(const struct checkpoint *checkpoint, const char *lines,
		       const struct witness_key *witness, uint64_t *seconds)
{
	AUTO_FREE char *start = xasprintf(NOTE_DASH "%s ", witness->name);

	for (const char *end; (end = strchr(lines, '\n')); lines = end + 1)
		if (starts_with(lines, start) &&
		    signs(checkpoint, witness, lines + strlen(start), seconds))
			return xmemdup(lines, end + 1 - lines);
	return NULL;
}
