/*
 * One sandbox's repeats that wait to be logged. They are kept in a mapped file, so that they
 * survive if the worker is killed. A crash may leave one uncounted, to be reported lost, but never
 * counts one twice.
 */
#pragma once

#include "log/store/writer.h"

#define PENDING_REPEATS_BYTES (64 << 10)

struct pending_repeats;
struct repeats;

/* A packed record without its time, count, pid and ppid: what identical operations share. */
struct operation_key {
	const uint8_t *bytes;
	size_t size;
};

/* Uses plain memory if `path` is NULL or cannot be created. Returns NULL if that fails too. */
struct pending_repeats *pending_repeats_open(const char *path);
/* Call pending_repeats_release() first, or the repeats are lost. */
void pending_repeats_close(struct pending_repeats *pending, const char *path);

/* Adds an entry with a count of 0, valid until the next release. NULL if there is no room. */
struct repeats *pending_repeats_begin(struct pending_repeats *pending, struct operation_key key,
				      const Bailiff__Event *first);
bool repeats_are_of(const struct repeats *repeats, struct operation_key key);
void pending_repeats_count(struct pending_repeats *pending, struct repeats *repeats,
			   const Bailiff__Event *record);
/*
 * Confirms that the last counted event has left the ring, so that no later worker can see it again.
 */
void pending_repeats_confirm(struct pending_repeats *pending);

/* Appends all entries to the log, oldest first. Returns how many operations the log refused. */
uint64_t pending_repeats_release(struct pending_repeats *pending, struct log_writer *log);
/* Appends the repeats that an earlier worker left in the file, if it exists, and removes it. */
void pending_repeats_recover(const char *path, const char *sandbox_id, struct log_writer *log);
