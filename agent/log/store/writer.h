/* Appends to the host's log, in STATE_DIR/log. One writer at a time holds it. */
#pragma once

#include <stdint.h>

#include "base/memory.h"
#include "event.pb-c.h"
#include "event/actions.h"
#include "log/files.h"
#include "log/store/accounts.h"
#include "log/store/keeper.h"

struct log_writer;

/*
 * Opens or makes the log, and recovers the live sandboxes from the last segment. Takes `keeper`.
 * A segment is closed once it holds `segment_bytes` of records; 0 picks the default.
 * If another writer holds the log, the error's code is EWOULDBLOCK.
 */
int log_writer_open(struct keeper *keeper, uint64_t segment_bytes, struct log_writer **out,
		    struct error *err);
/* Flushes and syncs what it can first. */
void log_writer_close(struct log_writer *writer);
DEFINE_AUTO(struct log_writer, log_writer_close)

/*
 * Buffers a record, after setting its `seq`, and its `time` if that is 0. The event stays the
 * caller's, and holds no pointer into the writer afterwards.
 *
 * A record with a `sandbox_id` also gets its `sandbox_seq`. One with `start` makes that sandbox
 * live. Later ones need it live, and take `sandbox` and any missing `policy_digest` from it. One
 * with `end` gets its totals and digest, and ends the sandbox. Of all these, only the numbers are
 * copied back to `event`. A verdict with a `count` of 0 is stored with 1.
 *
 * A `reload` record's `start` and `policy_digest` replace those of its live sandbox. After a
 * probe's start record, decisions about its process are stored with the type probe.
 *
 * On failure, as when the disk is full and so is the buffer, nothing has changed.
 */
int log_append(struct log_writer *writer, Bailiff__Event *event, struct error *err);
/* Writes what is buffered, so that readers see it. On failure it stays buffered. */
int log_flush(struct log_writer *writer, struct error *err);
/*
 * Flushes, waits for the disk, and signs a checkpoint if there are new records. First it puts back
 * an open segment that was removed, and records an alarm about that.
 */
int log_sync(struct log_writer *writer, struct error *err);
/* Closes the open segment, or warns that it cannot. */
void log_rotate(struct log_writer *writer);

/* Tells the next writer how far the log has come. Call it about once a second. */
void log_mark(struct log_writer *writer);

/*
 * Sets room aside on the disk, or takes it back after a full disk. Every write draws on it when it
 * must, so the caller is to append only what cannot wait while log_check_ready() fails.
 */
void log_keep_reserve(struct log_writer *writer);
/* Fails while the log lives on its reserve, or is no longer where readers look for it. */
int log_check_ready(const struct log_writer *writer, struct error *err);
/* How much of the reserve is left, once the buffer is written. */
unsigned log_reserve_percent(const struct log_writer *writer);

/* In bytes. Both are UINT64_MAX on a disk that has no size. */
struct disk_room {
	uint64_t free, size;
};

struct disk_room log_disk_room(const struct log_writer *writer);

/* A record of type agent, about the log itself. */
struct log_note {
	enum action action;
	const char *target;
	uint64_t count;
	const char *detail;
};

int log_append_note(struct log_writer *writer, const struct log_note *note, struct error *err);

/* 0 is no limit. */
struct retention {
	uint64_t bytes, age_ms;
	uint64_t grace_ms; /* a segment that was closed less long ago stays, whatever its size */
};

/* Drops the oldest segments that are over a limit. Cheap enough to call every second. */
int log_retain(struct log_writer *writer, const struct retention *given, uint64_t now,
	       struct error *err);

/* Where the next record will be. */
struct log_position log_writer_position(const struct log_writer *writer);

const struct live_sandbox *log_live_find(const struct log_writer *writer, const char *sandbox_id);
/* Whether a decision is about the process of the sandbox's probe. */
bool log_is_probes(const Bailiff__Event *record, const struct live_sandbox *sandbox);
/* In order of start. Pass NULL for the first; NULL follows the last. */
const struct live_sandbox *log_live_next(const struct log_writer *writer,
					 const struct live_sandbox *previous);
