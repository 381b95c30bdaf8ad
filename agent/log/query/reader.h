/*
 * This folder reads the log. reader.h, here, returns its records in order and in constant memory,
 * from a live log or a copy. follow.h waits for more, and uses roster.h to tell each record's
 * sandbox. filter.h selects records, lookup.h finds where to start, and cursor.h remembers where an
 * exporter stopped. verify.h checks the signatures, dropped.h explains what retention removed, and
 * host_status.h sums up the latest records.
 */
#pragma once

#include "event.pb-c.h"
#include "log/files.h"

struct log_reader;

/* `from` is NULL for the oldest record kept. A missing log is an error with code ENOENT. */
int log_reader_open(const char *state_dir, const struct log_position *from, struct log_reader **out,
		    struct error *err);
void log_reader_close(struct log_reader *reader);
DEFINE_AUTO(struct log_reader, log_reader_close)

/*
 * Returns 1 with a record that is valid until the next call, 0 at the end, or -1. After 0, a later
 * call finds what was written since. Damage or a missing segment is an error with code EBADMSG,
 * given once: the next call goes on with the next record that can be read.
 */
int log_read(struct log_reader *reader, const Bailiff__Event **event, struct error *err);
/*
 * As log_read(), but returns every frame, including checkpoints and the headers from `from` on.
 * `event` is NULL unless the frame holds one. A feed (feed.h) gives only events, with no frame.
 */
int log_read_frame(struct log_reader *reader, const Bailiff__Frame **frame,
		   const Bailiff__Event **event, struct error *err);
/* Waits until what has been read is on the disk, so that no crash can take it back. */
int log_reader_sync(const struct log_reader *reader, struct error *err);
/* Whether another directory has taken the place of the one that is being read. A worker may
 * learn that a second late. */
bool log_reader_is_stale(struct log_reader *reader);
/* Returns a descriptor of the log's directory. The caller must not close it. */
int log_reader_dir(const struct log_reader *reader);
/* The id of the log that the last record came from. */
const char *log_reader_id(const struct log_reader *reader);
/*
 * Returns the position after the last record, which grows with each. A new reader can start there,
 * unless it lies between two allowed operations, which may share a frame.
 */
struct log_position log_reader_position(const struct log_reader *reader);

static inline bool log_position_before(struct log_position left, struct log_position right)
{
	return left.segment != right.segment ? left.segment < right.segment
					     : left.offset < right.offset;
}
