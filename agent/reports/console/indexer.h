/* Keeps the index of runs up to date, on a thread of its own. Any thread may ask how it is doing.
 */
#pragma once

#include "base/memory.h"

struct indexer;

struct indexing {
	bool ready;  /* it has reached the logs' ends once, and is not failing */
	bool behind; /* it has not reached them for some seconds */
	int percent;
	struct error fault; /* its text is empty unless the last update failed */
};

int indexer_start(const struct strings *state_dirs, const char *path, struct indexer **out,
		  struct error *err);
struct indexing indexer_progress(struct indexer *indexer);
