/* The two sides of a layer, as a process with the workload's rights has them. */
#pragma once

#include "workspace/changes.h"
#include "workspace/scan.h"

struct sides {
	const struct layer *layer;
	const struct scan *scan;
	int real, notes; /* directories */
	bool live;
	bool exact_times; /* of the real side */
	struct change_list list;
	struct change_list even_moves; /* files that moved onto their equals, which is no change */
};

/* Opens the layer's version of a regular file or a link. -1 with errno set. */
int sides_open_new(const struct sides *sides, const struct file_change *change);
/* Returns 1 if the real file, whose stamp is `real`, is as the change would leave it, or 0. */
int sides_agree(const struct sides *sides, const struct file_change *change,
		const struct stamp *real, struct error *err);
/* False if the real file cannot be read. */
bool sides_digest(const struct sides *sides, const char *path, uint8_t out[SHA256_SIZE]);
