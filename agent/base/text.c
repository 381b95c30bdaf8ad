#include "base/text.h"

#include <openssl/evp.h>
#include <string.h>

#include "base/memory.h"

size_t utf8_decode(const void *bytes, size_t size, uint32_t *character)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const uint8_t *at = bytes;
	size_t length;
	uint32_t value;

	if (size == 0)
		return 0;
	if (at[0] < 0x80) {
		*character = at[0];
		return 1;
	}
	if (at[0] < 0xc0 || at[0] > 0xf4)
		return 0;
	length = at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : 4;
	if (length > size)
		return 0;
	value = at[0] & (0x7f >> length);
	for (size_t i = 1; i < length; i++) {
		if ((at[i] & 0xc0) != 0x80)
			return 0;
		value = value << 6 | (at[i] & 0x3f);
	}
	if (value < smallest[length] || value > 0x10ffff || (value >= 0xd800 && value < 0xe000))
		return 0;
	*character = value;
	return length;
}

bool utf8_valid(const void *bytes, size_t size)
{
	uint32_t character;

	for (size_t at = 0, length; at < size; at += length) {
		length = utf8_decode((const char *)bytes + at, size - at, &character);
		if (!length)
			return false;
	}
	return true;
}

bool character_is_active(uint32_t character)
{
	static const uint32_t ranges[][2] = {
		{ 0x00, 0x1f },     { 0x7f, 0x9f },     { 0xad, 0xad },
		{ 0x61c, 0x61c },   { 0x200b, 0x200f }, { 0x2028, 0x202e },
		{ 0x2060, 0x206f }, { 0xfeff, 0xfeff }, { 0xe0000, 0xe007f },
	};

	for (size_t i = 0; i < COUNT(ranges) && character >= ranges[i][0]; i++)
		if (character <= ranges[i][1])
			return true;
	return false;
}

static char *escape(const uint8_t *bytes, size_t size, bool backslashes)
{
	char *text = xcalloc(size + 1, 4), *out = text;

	for (size_t at = 0; at < size;) {
		uint32_t character = 0;
		size_t length = utf8_decode(bytes + at, size - at, &character);

		if (!length || character_is_active(character)) {
			out += sprintf(out, "\\x%02x", bytes[at++]);
			continue;
		}
		if (character == '\\' && backslashes)
			*out++ = '\\';
		out = mempcpy(out, bytes + at, length);
		at += length;
	}
	return text;
}

char *text_escape(const void *bytes, size_t size)
{
	return escape(bytes, size, true);
}

char *text_inert(const char *text)
{
	return escape((const uint8_t *)text, strlen(text), false);
}

char *text_hex(const void *bytes, size_t size)
{
	char *text = xcalloc(size + 1, 2);

	for (size_t i = 0; i < 2 * size; i++)
		text[i] = "0123456789abcdef"[((const uint8_t *)bytes)[i / 2] >> (i % 2 ? 0 : 4) &
					     0xf];
	return text;
}

char *base64_encode(const void *bytes, size_t size)
{
	unsigned char *text = xcalloc(size / 3 + 2, 4);

	EVP_EncodeBlock(text, bytes, (int)size);
	return (char *)text;
}

bool base64_decode(const char *text, size_t length, void *out, size_t size)
{
	AUTO_FREE uint8_t *bytes = xcalloc(size + 3, 1);
	AUTO_FREE char *again = NULL;

	if (length != (size + 2) / 3 * 4 ||
	    EVP_DecodeBlock(bytes, (const uint8_t *)text, (int)length) < 0)
		return false;
	again = base64_encode(bytes, size);
	memcpy(out, bytes, size);
	return memcmp(again, text, length) == 0;
}

bool text_colour(FILE *stream)
{
	const char *off = getenv("NO_COLOR"), *terminal = getenv("TERM");

	return isatty(fileno(stream)) && !(off && *off) &&
	       !(terminal && strcmp(terminal, "dumb") == 0);
}
