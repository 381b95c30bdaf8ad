/* Compresses closed segments in a thread, so that the writer does not keep events waiting. */
#pragma once

#include <pthread.h>

#include "log/files.h"

/* All zeroes is an idle one. */
struct compressor {
	const struct log_dir *dir;
	uint64_t last;
	bool running;
	pthread_t thread;
};

/* Takes on each plain segment up to `last`. One that fails gets a warning, and stays plain. */
void compressor_start(struct compressor *compressor, const struct log_dir *dir, uint64_t last);
void compressor_wait(struct compressor *compressor);
