/* Finds places in the log from its segments' headers, so that a long history costs little. */
#pragma once

#include <sys/types.h>

#include "log/files.h"

struct found_sandbox {
	char *id;                  /* the caller's to free */
	struct log_position first; /* none of its records comes earlier */
};

/* The sandbox with this id, or the last to start with this name. Returns 1, 0 for none, or -1. */
int log_find_sandbox(const char *state_dir, const char *name_or_id, struct found_sandbox *out,
		     struct error *err);

/* The next two give the start of a segment, or all zeroes for the oldest record. */

/* No record from `since` on comes earlier. */
struct log_position log_find_time(const char *state_dir, uint64_t since);
/* The segment that is `back` before the newest. */
struct log_position log_find_recent(const char *state_dir, uint64_t back);

/* The process that holds the log for writing, or 0. It asks without touching the lock. */
pid_t log_find_writer(const char *state_dir);
