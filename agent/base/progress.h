/* A progress line on stderr for slow work. It shows only on a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Start with `label` set, and the rest zero. */
struct progress {
	const char *label;
	uint64_t calls, due_ms;
	bool shown;
};

/* Cheap enough to call for every record. */
void progress_update(struct progress *progress, uint64_t done, uint64_t total);
/* Wipes the line. */
void progress_end(struct progress *progress);
