/*
 * The writer's mark is a one-line file in the log's directory. It tells the next writer how this
 * one ended, and whether the directory is the original or a copy. The line holds the identity of
 * its own file, and the file is replaced as the log grows, so a restored copy never matches.
 *
 * Format 1 is "1 BOOT_ID INODE:BIRTH_TIME:MACHINE_ID SIGNED_RECORDS". BOOT_ID is "closed" once the
 * writer has closed.
 */
#pragma once

#include "log/files.h"

enum mark_finding {
	MARK_SOUND,
	MARK_MISSING,
	MARK_HOST_WENT_DOWN, /* so unsynced records may be lost */
	MARK_COPIED,
};

/* Pass a NULL `boot_id` when the writer closes. Waits for the disk only if `durable` is set. */
int mark_write(const struct log_dir *dir, const char *boot_id, uint64_t signed_records,
	       bool durable, struct error *err);
/* `records` is how many the log has now. */
enum mark_finding mark_read(const struct log_dir *dir, const char *boot_id, uint64_t records);
