/* Text, and bytes that a workload chose made safe to show. Results are the caller's to free. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* `text` may be NULL, as in a record that is being built. */
static inline bool is(const char *text, const char *other)
{
	return text && strcmp(text, other) == 0;
}

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

/* The length of the valid UTF-8 character at `bytes`, or 0 if there is none. */
size_t utf8_decode(const void *bytes, size_t size, uint32_t *character);
bool utf8_valid(const void *bytes, size_t size);
/* Whether a terminal would act on the character, or hide it: controls, bidi marks and the like. */
bool character_is_active(uint32_t character);

/* One line, inert and reversible: \xNN for active characters and stray bytes, \\ for \. */
char *text_escape(const void *bytes, size_t size);
/* The same but for backslashes, which stay: for messages that quote a policy's own patterns. */
char *text_inert(const char *text);

char *text_hex(const void *bytes, size_t size);
/* Whether `stream` is a terminal that wants colour. */
bool text_colour(FILE *stream);

/* The caller frees it. */
char *base64_encode(const void *bytes, size_t size);
/* True if the text is the one encoding of exactly `size` bytes. */
bool base64_decode(const char *text, size_t length, void *out, size_t size);
