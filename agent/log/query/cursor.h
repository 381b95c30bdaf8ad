/* How far an exporter has come and how it is doing, kept as NAME.json in a directory of them. */
#pragma once

#include "log/files.h"

#define CURSOR_DIR "export"

/* All zeroes is that of an exporter which has not begun. */
struct cursor {
	char log_id[128], host[256];
	struct log_position position; /* everything before it is dealt with */
	uint64_t seq, time;           /* of the last record before that; `time` is 0 at a header */

	uint64_t sent, refused, missed; /* records */
	uint64_t failures;              /* attempts that will be made again */
	uint64_t waiting_since;         /* when the batch in hand was first tried, or 0 */
	char error[512];                /* of the last attempt */
};

/* Records up to `newest` that an exporter has not passed, whether or not its filter takes them. */
uint64_t cursor_pending(const struct cursor *cursor, uint64_t newest);

/* What cannot be understood has the code EBADMSG, and what a later version wrote has another. */
int cursor_parse(const void *text, size_t size, struct cursor *out, struct error *err);
int cursor_load(const char *dir, const char *name, struct cursor *out, struct error *err);
/* All or nothing, and on the disk on return. */
int cursor_save(const char *dir, const char *name, const struct cursor *cursor, struct error *err);
/* Returns a descriptor that keeps other processes from this cursor. */
int cursor_lock(const char *dir, const char *name, struct error *err);
