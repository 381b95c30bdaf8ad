#include "base/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"

#define CALLS_PER_LOOK 1024
#define PAUSE_MS 200
#define LINE_WIDTH 70

void progress_update(struct progress *progress, uint64_t done, uint64_t total)
{
	if (++progress->calls % CALLS_PER_LOOK || monotonic_ms() < progress->due_ms)
		return;
	progress->due_ms = monotonic_ms() + PAUSE_MS;
	if (!isatty(STDERR_FILENO))
		return;
	fprintf(stderr, "\r%s: %3.0f%%, %" PRIu64 " records", progress->label,
		done < total ? 100.0 * (double)done / (double)total : 100.0, progress->calls);
	progress->shown = true;
}

void progress_end(struct progress *progress)
{
	if (progress->shown)
		fprintf(stderr, "\r%*s\r", LINE_WIDTH, "");
	progress->shown = false;
}
