/* Finds where a segment's frames go on after damage. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * The offset of the first record after `bytes[0]` that can be believed, or 0. A workload can spell
 * out a whole frame in a path, so a checksum is not enough: the record must be in an unbroken run
 * of frames that holds a checkpoint with the log's id, which no workload can read.
 */
size_t resync_find(const uint8_t *bytes, size_t size, const char *log_id);
