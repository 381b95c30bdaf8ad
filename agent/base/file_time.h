/* Compares a file's times with the clock, though some filesystems keep only whole seconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/statfs.h>

/* Whether the filesystem is known to keep nanoseconds. `status` must have asked for STATX_BTIME. */
bool file_times_are_exact(const struct statx *status, const struct statfs *filesystem);
/* The same for an open file. */
bool open_file_times_are_exact(int fd);
/* The last moment that `time` may stand for, in nanoseconds. */
uint64_t file_time_latest(uint64_t time, bool exact);
