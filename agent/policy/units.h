/* The quantities of `limits`, in their usual spellings. */
#pragma once

#include <stdint.h>

#include "base/error.h"

enum quantity {
	QUANTITY_BYTES,        /* "512M", "1.5 GiB": every prefix is a power of 1,024 */
	QUANTITY_MILLISECONDS, /* "90", "10m", "1h30m": a bare number is seconds */
	QUANTITY_THOUSANDTHS,  /* "2", "0.5", "500m" */
	QUANTITY_COUNT,
};

/* Means "no limit" in places where 0 means "unset, so use the default". */
#define QUANTITY_NONE UINT64_MAX

/* Parses "none" and "unlimited" as 0. A literal zero is refused, since it is ambiguous. */
int quantity_parse(enum quantity kind, const char *text, uint64_t *out, struct error *err);
/* Formats a value exactly, in the largest unit that divides it. The caller frees the text. */
char *quantity_format(enum quantity kind, uint64_t value);
