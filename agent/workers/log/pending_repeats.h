/*
 * One sandbox's repeats that wait to be logged. They lie in a mapped file, so that they outlast an
 * agent that is killed. A crash may leave one uncounted, to be reported lost, but never counts one
 * twice.
 */
#pragma once

#include "log/store/writer.h"

#define HELD_BYTES (64 << 10)

struct held;
struct repeats;

/* A packed record without its time, count, pid and ppid: what identical operations share. */
struct operation_key {
	const uint8_t *bytes;
	size_t size;
};

/* If `path` is NULL or cannot be made, they are held in memory alone. NULL if there is none. */
struct held *held_open(const char *path);
/* Release first. */
void held_close(struct held *held, const char *path);

/* With a count of 0, and valid until the next release. NULL if there is no room. */
struct repeats *held_begin(struct held *held, struct operation_key key,
			   const Bailiff__Event *first);
bool repeats_are_of(const struct repeats *repeats, struct operation_key key);
void held_count(struct held *held, struct repeats *repeats, const Bailiff__Event *record);
/* Says that the kernel will not offer the operation that was last counted to another agent. */
void held_confirm(struct held *held);

/* Appends them all, oldest first. Returns how many operations the log refused. */
uint64_t held_release(struct held *held, struct log_writer *log);
/* Appends those that an earlier agent left in the file, if there is one, and removes it. */
void held_recover(const char *path, const char *sandbox_id, struct log_writer *log);
