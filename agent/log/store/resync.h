/* Finds where a segment's frames go on after damage. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * Returns the offset of the first trustworthy record after `bytes[0]`, or 0. A workload can embed a
 * whole frame in a path, so a checksum is not enough. The record must be in an unbroken run of
 * frames that includes a checkpoint with the log's id, which no workload can read.
 */
size_t resync_find(const uint8_t *bytes, size_t size, const char *log_id);
