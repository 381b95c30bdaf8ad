/*
 * A file that holds room on the log's disk. When the disk is full, the writer shortens it by what
 * a write needs, so that sandboxes can still end and an agent can still start.
 */
#pragma once

#include "log/files.h"

/* Whether an errno means a full disk. */
bool is_disk_full(int code);

uint64_t reserve_size(const struct log_dir *dir);
/* Grows the reserve as far as possible. Returns its target size, or 0 if there can be none. */
uint64_t reserve_fill(const struct log_dir *dir);
/* Frees room after a write of `bytes` failed with `code`. Returns whether to retry. Keeps errno. */
bool reserve_draw(const struct log_dir *dir, int code, uint64_t bytes);
