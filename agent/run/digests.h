/* The digests of the files that a workload changed, within bounds that it cannot stretch. */
#pragma once

#include <stdint.h>

#include "base/json.h"

struct digest_wanted {
	char *path;
	uint64_t size;
	json_t *item; /* borrowed; gets the key `sha256` */
};

struct digests {
	struct digest_wanted *items;
	size_t count, capacity;
	size_t missing;   /* how many got none */
	struct error why; /* of the first of those */
};

/* Small files come first. */
void digests_fill(struct digests *digests);
void digests_clear(struct digests *digests);
