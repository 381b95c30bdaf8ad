/* Hashes the files that a workload changed, within limits on time and size. */
#pragma once

#include <stdint.h>

#include "base/json.h"
#include "run/view.h"

struct digest_wanted {
	char *path;
	uint64_t size;
	json_t *item; /* borrowed; gets the key `sha256` */
};

struct digests {
	struct digest_wanted *items;
	size_t count, capacity;
	size_t missing;   /* how many files got no digest */
	struct error why; /* why the first of them got none */
};

/* Hashes the files, smallest first, until a limit is reached. */
void digests_fill(struct digests *digests, const struct view *view);
void digests_clear(struct digests *digests);
