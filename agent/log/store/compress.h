/* Compresses closed segments in a thread, so that the writer does not keep events waiting. */
#pragma once

#include <pthread.h>

#include "log/files.h"

/* All zeroes is an idle compressor. */
struct compressor {
	const struct log_dir *dir;
	uint64_t last;
	bool running;
	pthread_t thread;
};

/* Compresses each plain segment up to `last`. On failure it warns and leaves the segment plain. */
void compressor_start(struct compressor *compressor, const struct log_dir *dir, uint64_t last);
void compressor_wait(struct compressor *compressor);
