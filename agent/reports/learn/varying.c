#include "reports/learn/varying.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "policy/pattern.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"
#define HEX "[0-9a-f]"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define SEPARATORS ".-_"
#define EXTENSION_LIMIT 5
/* mkstemp() picks six letters of either case or digits; Python picks eight, in lower case. */
#define MIXED_LENGTH 6
#define LOWER_LENGTH 8

struct traits {
	size_t digits, consonants; /* the longest run of each */
	bool lower, inner_upper, letter_after_digit;
};

static struct traits traits_of(const char *word, size_t length)
{
	struct traits traits = { 0 };

	for (size_t at = 0, digits = 0, consonants = 0; at < length; at++) {
		uint8_t byte = word[at];

		traits.letter_after_digit |= digits && isalpha(byte);
		digits = isdigit(byte) ? digits + 1 : 0;
		consonants = islower(byte) && !strchr("aeiouy", byte) ? consonants + 1 : 0;
		traits.digits = MAX(traits.digits, digits);
		traits.consonants = MAX(traits.consonants, consonants);
		traits.lower |= islower(byte) != 0;
		traits.inner_upper |= at && isupper(byte);
	}
	return traits;
}

static bool varies(const char *word, size_t length, bool removed, bool extension)
{
	struct traits traits = traits_of(word, length);

	if (traits.digits >= (removed ? 1 : 3))
		return true;
	if (length < MIXED_LENGTH)
		return false;
	return traits.letter_after_digit || (removed && traits.consonants >= 5) ||
	       (traits.inner_upper && (removed || (!extension && (traits.lower || traits.digits))));
}

/* Returns the length of a name without extensions such as ".tar.gz". */
static size_t stem_length(const char *name)
{
	size_t length = strlen(name);

	for (const char *dot; (dot = memrchr(name, '.', length)) && dot > name;
	     length = dot - name) {
		size_t size = name + length - dot - 1;
		size_t letters = strspn(dot + 1, LOWER);

		/* An extension may end in one digit, as in ".mp3". */
		if (!letters || size > EXTENSION_LIMIT ||
		    letters + (isdigit((uint8_t)dot[letters + 1]) != 0) != size)
			break;
	}
	return length;
}

/* Returns how much of the stem is fixed, given that the word at `start` is the first to vary. */
static size_t fixed_length(const char *name, size_t stem, size_t start)
{
	size_t dots = strspn(name, "."), tail = MIN(stem, LOWER_LENGTH);
	size_t random =
		traits_of(name + stem - tail, tail).inner_upper ? MIXED_LENGTH : LOWER_LENGTH;
	size_t before = stem > random ? stem - random : 0;

	/* Python's random part may hold underscores. */
	if (start > dots)
		return random == LOWER_LENGTH && before < start && name[start - 1] == '_' && before
			       ? before
			       : start;
	if (strspn(name + dots, HEX_DIGITS) >= strcspn(name + dots, SEPARATORS))
		return dots;
	return MAX(dots, MIN(dots + strspn(name + dots, LOWER), before));
}

static char *join(const char *name, size_t fixed, const char *wildcard, size_t stem)
{
	AUTO_FREE char *start = xmemdup(name, fixed);
	AUTO_FREE char *escaped = pattern_escape(start);

	if (fixed > strspn(name, ".") || strcmp(wildcard, "*") != 0)
		return xasprintf("%s%s%s", escaped, wildcard, name + stem);
	/*
	 * A bare * would cover the whole directory, so match the name's hex digits or its length.
	 */
	if (strspn(name + fixed, HEX_DIGITS) >= LOWER_LENGTH)
		return xasprintf("%s" HEX HEX HEX HEX HEX HEX "*%s", escaped, name + stem);
	for (size_t at = fixed; at < stem; at++)
		if (!isascii(name[at]))
			return pattern_escape(name);
	return xasprintf("%s%.*s%s", escaped, (int)(stem - fixed), "????????*", name + stem);
}

char *varying_pattern(const char *name, bool removed)
{
	size_t stem = stem_length(name), dots = strspn(name, ".");

	if (stem >= dots + strlen("tmp") + MIXED_LENGTH && strncmp(name + dots, "tmp", 3) == 0)
		return join(name, dots + strlen("tmp") + (name[dots + 3] == '.'), "*", stem);
	for (size_t start = dots, length; start < stem; start += length + 1) {
		size_t number = start + strcspn(name + start, DIGITS);

		length = strcspn(name + start, SEPARATORS);
		if (!varies(name + start, length, removed, name[stem]))
			continue;
		if (number < start + length &&
		    number + strspn(name + number, DIGITS SEPARATORS) >= stem &&
		    (number == start || strspn(name + number, DIGITS) >= 3) &&
		    !(name[start - (start > 0)] == '_' && stem - number < 3))
			return join(name, number, "[0-9]*", stem);
		return join(name, fixed_length(name, stem, start), "*", stem);
	}
	return pattern_escape(name);
}
