/*
 * The writer's mark: a line in the log's directory that tells the next writer how this one ended,
 * and whether the directory is the one that it wrote. The line names the very file that holds it,
 * and that file is replaced as the log grows, so no copy of it is true, even one put back in place.
 *
 * Format 1 is "1 BOOT_ID INODE:BIRTH_TIME:MACHINE_ID SIGNED_RECORDS", with "closed" for the boot's
 * id once the writer has closed.
 */
#pragma once

#include "log/files.h"

enum mark_finding {
	MARK_SOUND,
	MARK_MISSING,
	MARK_HOST_WENT_DOWN, /* while records may have been in memory and not on the disk */
	MARK_COPIED,
};

/* `boot_id` is NULL once the writer has closed. Only if `durable` does it wait for the disk. */
int mark_write(const struct log_dir *dir, const char *boot_id, uint64_t signed_records,
	       bool durable, struct error *err);
/* `records` is how many the log has now. */
enum mark_finding mark_read(const struct log_dir *dir, const char *boot_id, uint64_t records);
