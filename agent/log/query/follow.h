/* Follows a log as it grows, even one that is yet to be made, and knows each record's sandbox. */
#pragma once

#include <poll.h>

#include "log/query/reader.h"
#include "log/query/roster.h"

struct follower {
	char *state_dir;
	struct log_position from;
	struct log_reader *reader; /* NULL while there is no log */
	struct roster roster;
	int watcher; /* an inotify instance, made at the first wait */
	bool watching;
};

/* One frame of the log, valid until the next one is read. */
struct log_item {
	const char *log_id;
	const char *host; /* NULL until a record has named the host */
	/* At most one of these three is set. Only the first part of a header is shown. */
	const Bailiff__Event *event;
	const Bailiff__SegmentHeader *header;
	const ProtobufCBinaryData *checkpoint;
	struct roster_entry *sandbox; /* the event's, or NULL */
};

/* `from` is all zeroes for the oldest record. Sandboxes that started before it in its segment are
 * unknown, so its offset should be 0 where they matter. */
struct follower *follower_new(const char *state_dir, struct log_position from);
void follower_free(struct follower *follower);
DEFINE_AUTO(struct follower, follower_free)

/* Returns the same as log_read(), and 0 while the log does not exist. */
int follower_next(struct follower *follower, struct log_item *item, struct error *err);
/* Sleeps until the log may have grown, `other` (or NULL) is ready, or a signal comes: at most 1 s.
 */
void follower_wait(struct follower *follower, struct pollfd *other);
