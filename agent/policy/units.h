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

/* For where 0 means that nothing was said, and a default applies. */
#define QUANTITY_NONE UINT64_MAX

/* "none" and "unlimited" are 0. Zero itself is refused, since it could mean that or nothing. */
int quantity_parse(enum quantity kind, const char *text, uint64_t *out, struct error *err);
/* Exact, in the largest unit that allows it. The caller frees it. */
char *quantity_format(enum quantity kind, uint64_t value);
