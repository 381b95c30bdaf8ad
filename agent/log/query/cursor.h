/* How far an exporter has come and how it is doing, kept as NAME.json in a directory of them. */
#pragma once

#include "log/files.h"

#define CURSOR_DIR "export"

/* An exporter that has not begun has a cursor of all zeroes. */
struct cursor {
	char log_id[128], host[256];
	struct log_position position; /* everything before this has been handled */
	uint64_t seq, time; /* Of the last record before `position`. `time` is 0 at a header. */
	uint64_t since; /* A new webhook passes over older records. 0 once it has come to a later
			   one. */

	/* Records delivered, rejected by the collector, and dropped from the log while unsent. */
	uint64_t sent, refused, missed;
	uint64_t failures;      /* failed attempts, which are retried */
	uint64_t waiting_since; /* when the batch in hand was first tried, or 0 */
	char error[512];        /* why the last attempt failed */
};

/* Counts the records up to `newest` that the exporter has yet to read, ignoring its filter. */
uint64_t cursor_pending(const struct cursor *cursor, uint64_t newest);

/* The error's code is EBADMSG for a damaged cursor, but not for one in a later format. */
int cursor_parse(const void *text, size_t size, struct cursor *out, struct error *err);
int cursor_load(const char *dir, const char *name, struct cursor *out, struct error *err);
/* Replaces the cursor's file atomically, and waits for the disk. */
int cursor_save(const char *dir, const char *name, const struct cursor *cursor, struct error *err);
/* Locks the cursor against other processes until the returned descriptor is closed. */
int cursor_lock(const char *dir, const char *name, struct error *err);
