/* Whole-file reads and writes, and the places where bailiff keeps things. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"

#define DEFAULT_STATE_DIR "/var/lib/bailiff"
#define RUN_DIR "/run/bailiff"
#define SETTINGS_DIR "/etc/bailiff"

/* `flag` if given, else BAILIFF_STATE_DIR, else the default. */
const char *state_dir(const char *flag);

/* Reads at most `limit` bytes (more is EFBIG) and adds a NUL. `size` may be NULL. */
int file_read(int dir, const char *path, size_t limit, char **out, size_t *size, struct error *err);
/* The same from a descriptor, which errors call `path`. */
int read_all(int fd, const char *path, size_t limit, char **out, size_t *size, struct error *err);
/* Writes `text` to a file that exists, such as a cgroup's. */
int file_write(int dir, const char *path, const char *text, struct error *err);
/* Returns -1 with errno set unless every byte was written. */
int write_all(int fd, const void *bytes, size_t size);
/* Like mkdir -p. `mode` applies to the last component. */
int make_dirs(const char *path, mode_t mode, struct error *err);
/* open(), but failing with ELOOP at a symlink in any component. The descriptor closes on exec. */
int open_no_links(const char *path, int flags);
/* Whether `path` is `dir` or beneath it. Both are absolute and clean. */
bool path_is_within(const char *path, const char *dir);
