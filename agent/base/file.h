/* Whole-file reads and writes, and the places where bailiff keeps things. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/types.h>

#include "base/memory.h"

#define DEFAULT_STATE_DIR "/var/lib/bailiff"
#define RUN_DIR "/run/bailiff"
#define BPFFS_DIR "/sys/fs/bpf"
#define PIN_DIR BPFFS_DIR "/bailiff"
/* A sandbox's lists of its sockets; where it has them mounted; and a link to there, for /proc/net.
 */
#define SOCKET_LISTS_DIR PIN_DIR "/sockets"
#define SOCKET_LISTS_PLACE "/run/bailiff-net"
#define SOCKET_LISTS_LINK SOCKET_LISTS_DIR "/here"
#define SETTINGS_DIR "/etc/bailiff"
#define BOOT_ID_LIMIT 64

DEFINE_AUTO(DIR, closedir)
DEFINE_AUTO(FILE, fclose)

/* `flag` if given, else BAILIFF_STATE_DIR, else the default. */
const char *state_dir(const char *flag);

/* Reads at most `limit` bytes (more is EFBIG) and adds a NUL. `size` may be NULL. */
int file_read(int dir, const char *path, size_t limit, char **out, size_t *size, struct error *err);
/* As file_read(), from a descriptor. `path` is for error messages. */
int read_all(int fd, const char *path, size_t limit, char **out, size_t *size, struct error *err);
/* Reads the kernel's id for this boot. The caller frees it. */
int boot_id_read(char **out, struct error *err);
/* Writes `text` to a file that exists, such as a cgroup's. */
int file_write(int dir, const char *path, const char *text, struct error *err);
/* Returns -1 with errno set unless every byte was written. */
int write_all(int fd, const void *bytes, size_t size);
/* Like mkdir -p. `mode` applies to the last component. */
int make_dirs(const char *path, mode_t mode, struct error *err);
/* open(), but failing with ELOOP at a symlink in any component. The descriptor closes on exec. */
int open_no_links(const char *path, int flags);
/*
 * open(), for a file that may be root's alone. A worker replaces this with a request to the agent.
 * The descriptor closes on exec, and a new file is private.
 */
extern int (*open_privileged)(const char *path, int flags);
/* As file_read(), through open_privileged(). */
int file_read_privileged(const char *path, size_t limit, char **out, size_t *size,
			 struct error *err);
/* Returns the link in /proc by which our descriptor can be named. The caller frees it. */
char *descriptor_path(int fd);
/* Opens a regular file to read, as a process whose root is `root` would. -1 if there is none. */
int open_in_root(const char *root, const char *path);
/* Returns a copy of `path`, with the current directory in front if it is relative. */
char *absolute_path(const char *path);
/* Returns the path with no empty name and no "." in it, or NULL if it has "..". The root is "". */
char *path_clean(const char *path);
/* Whether both exist and are one file. */
bool same_file(const char *one, const char *other);
/* What follows `dir` in `path` ("" or "/..."), or NULL. Both are absolute and clean. */
const char *path_beneath(const char *path, const char *dir);
/* Whether `path` is `dir` or beneath it. */
bool path_is_within(const char *path, const char *dir);

/* Adds the paths that match, in order. */
void file_glob(const char *pattern, struct strings *paths);
