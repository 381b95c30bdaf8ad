#include "base/json.h"

#include <string.h>

#include "base/text.h"

#define REPLACEMENT "\xef\xbf\xbd"

json_t *json_text(const void *bytes, size_t size)
{
	AUTO_FREE char *text = NULL;
	char *out;

	if (utf8_valid(bytes, size))
		return json_stringn_nocheck(size ? bytes : "", size);
	out = text = xcalloc(size, strlen(REPLACEMENT));
	for (const char *at = bytes, *end = at + size; at < end;) {
		uint32_t character;
		size_t length = utf8_decode(at, end - at, &character);

		out = length ? mempcpy(out, at, length)
			     : mempcpy(out, REPLACEMENT, strlen(REPLACEMENT));
		at += length ? length : 1;
	}
	return json_stringn_nocheck(text, out - text);
}

json_t *json_base64(const void *bytes, size_t size)
{
	AUTO_FREE char *text = base64_encode(bytes, size);

	return json_string_nocheck(text);
}

void json_set_bytes(json_t *object, const char *key, const void *bytes, size_t size)
{
	json_object_set_new(object, key, json_text(bytes, size));
	if (!utf8_valid(bytes, size)) {
		AUTO_FREE char *name = xasprintf("%s_base64", key);

		json_object_set_new(object, name, json_base64(bytes, size));
	}
}

static void print_escape(uint32_t character, FILE *out)
{
	if (character > 0xffff) {
		fprintf(out, "\\u%04X", 0xd800 + ((character - 0x10000) >> 10));
		character = 0xdc00 + (character & 0x3ff);
	}
	fprintf(out, "\\u%04X", character);
}

/* In compact JSON an active character can only be inside a string, where an escape is valid. */
void json_print(const json_t *value, FILE *out)
{
	AUTO_FREE char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
	const char *plain = text ? text : "null", *end = plain + strlen(plain);

	for (const char *at = plain; at < end;) {
		uint32_t character = (uint8_t)*at;
		size_t length = character < 0x7f ? 1 : utf8_decode(at, end - at, &character);

		if (character >= 0x7f && (!length || character_is_active(character))) {
			fwrite(plain, 1, at - plain, out);
			print_escape(length ? character : 0xfffd, out);
			length = length ? length : 1;
			plain = at + length;
		}
		at += length;
	}
	fwrite(plain, 1, end - plain, out);
	fputc('\n', out);
}

char *json_line(const json_t *value)
{
	char *line = NULL;
	size_t size;
	FILE *out = open_memstream(&line, &size);

	if (!out)
		abort();
	json_print(value, out);
	if (fclose(out) != 0 || !line)
		abort();
	return line;
}
