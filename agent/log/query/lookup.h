/* Finds positions in the log from the segments' headers alone, so a long log costs little. */
#pragma once

#include <sys/types.h>

#include "log/files.h"

struct found_sandbox {
	char *id;                  /* the caller's to free */
	struct log_position first; /* where to start reading the sandbox's records */
	bool doubtful; /* later records are damaged or cut off, and may have had a better match */
};

/* The sandbox with this id, or the last to start with this name. Returns 1, 0 for none, or -1. */
int log_find_sandbox(const char *state_dir, const char *name_or_id, struct found_sandbox *out,
		     struct error *err);

/* The next two return the start of a segment, or all zeroes for the oldest record. */

/* Finds where to start reading so as to see every record from the time `since` on. */
struct log_position log_find_time(const char *state_dir, uint64_t since);
/* Finds the segment that is `back` segments before the newest. */
struct log_position log_find_recent(const char *state_dir, uint64_t back);

/* Finds the process that is writing the log, or 0. Reads /proc/locks, and takes no lock. */
pid_t log_find_writer(const char *state_dir);
/* The same, by a descriptor of the log's directory. */
pid_t log_dir_find_writer(int fd);
