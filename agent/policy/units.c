#include "policy/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdbool.h>
#include <string.h>

#include "base/memory.h"

/* Leaves room to multiply by 1,000, and is exact as a JSON number. */
#define LARGEST (1ull << 53)

struct unit {
	uint64_t scale;
	const char *names; /* the usual one first; each ends in a space */
};

/* Units come largest first, and end with a scale of 0. */
static const struct {
	const char *examples;
	uint64_t bare_scale;
	struct unit units[7];
} kinds[] = {
	[QUANTITY_BYTES] = { "a size such as 512M or 2G",
			     1,
			     { { 1ull << 40, "T TB Ti TiB " },
			       { 1 << 30, "G GB Gi GiB " },
			       { 1 << 20, "M MB Mi MiB " },
			       { 1 << 10, "K KB Ki KiB " },
			       { 1, "B byte bytes " } } },
	[QUANTITY_MILLISECONDS] = { "a duration such as 90s, 10m or 1h30m",
				    1000,
				    { { 604800000, "w week weeks " },
				      { 86400000, "d day days " },
				      { 3600000, "h hr hrs hour hours " },
				      { 60000, "m min mins minute minutes " },
				      { 1000, "s sec secs second seconds " },
				      { 1, "ms msec millisecond milliseconds " } } },
	[QUANTITY_THOUSANDTHS] = { "a number such as 2, 0.5 or 500m",
				   1000,
				   { { 1000, " " }, { 1, "m " } } },
	[QUANTITY_COUNT] = { "a whole number such as 512", 1, { { 1, " " } } },
};

static uint64_t find_scale(enum quantity kind, const char *name, size_t length)
{
	if (length == 0)
		return kinds[kind].bare_scale;
	for (const struct unit *unit = kinds[kind].units; unit->scale; unit++)
		for (const char *at = unit->names; *at; at += strcspn(at, " ") + 1)
			if (strcspn(at, " ") == length && strncasecmp(at, name, length) == 0)
				return unit->scale;
	return 0;
}

/* Reads a number and its unit, and adds them to `total`. */
static bool read_term(enum quantity kind, const char **text, uint64_t *scale,
		      unsigned __int128 *total)
{
	unsigned __int128 number = 0, divisor = 1;
	size_t digits = 0, letters = 0;
	const char *at = *text;
	bool point = false;

	for (; isdigit((uint8_t)*at) || (*at == '.' && !point); at++) {
		if (*at == '.') {
			point = true;
			continue;
		}
		if (++digits > 20)
			return false;
		number = number * 10 + (*at - '0');
		divisor *= point ? 10 : 1;
	}
	at += strspn(at, " ");
	while (isalpha((uint8_t)at[letters]))
		letters++;
	*scale = find_scale(kind, at, letters);
	/* A bare number after a unit, as in "1h30", is ambiguous. */
	if (!digits || !*scale || (!letters && (*total || *at)) || (point && *scale == 1))
		return false;
	*total += number * *scale / divisor;
	*text = at + letters + strspn(at + letters, " ");
	return true;
}

int quantity_parse(enum quantity kind, const char *text, uint64_t *out, struct error *err)
{
	const char *at = text + strspn(text, " ");
	uint64_t scale = UINT64_MAX;
	unsigned __int128 total = 0;

	if (strcasecmp(text, "none") == 0 || strcasecmp(text, "unlimited") == 0) {
		*out = 0;
		return 0;
	}
	do {
		uint64_t previous = scale;

		if (!read_term(kind, &at, &scale, &total) || scale >= previous ||
		    (*at && kind != QUANTITY_MILLISECONDS))
			return fail(err, "\"%.200s\" is not %s", text, kinds[kind].examples);
	} while (*at);
	if (total == 0 || total > LARGEST)
		return fail(err, "\"%.200s\" is %s; for no limit, write \"none\"", text,
			    total ? "too large" : "zero");
	*out = total;
	return 0;
}

char *quantity_format(enum quantity kind, uint64_t value)
{
	const struct unit *unit = kinds[kind].units;

	if (value == 0 || value == QUANTITY_NONE)
		return xstrdup("none");
	while (unit->scale > 1 && value % unit->scale)
		unit++;
	return xasprintf("%" PRIu64 "%.*s", value / unit->scale, (int)strcspn(unit->names, " "),
			 unit->names);
}
