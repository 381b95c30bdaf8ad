/*
 * A file that holds room on the log's disk. When the disk is full, the writer shortens it by what
 * a write needs, so that sandboxes can still end and an agent can still start.
 */
#pragma once

#include "log/files.h"

/* Whether an errno means a full disk. */
bool is_disk_full(int code);

uint64_t reserve_size(const struct log_dir *dir);
/* Grows it as far as it can. Returns the size that it should have: 0 if the disk can hold none. */
uint64_t reserve_fill(const struct log_dir *dir);
/* After a write of `bytes` has failed with `code`: returns whether to try again. Keeps errno. */
bool reserve_draw(const struct log_dir *dir, int code, uint64_t bytes);
