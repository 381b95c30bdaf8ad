/*
 * Calls on a tree of files that someone else may have laid out. A path is relative to the
 * descriptor `top`, with "." for that directory itself, and leads through no link and no mount.
 * Those that return an int give -1 with errno set.
 */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "base/file.h"

/* With O_PATH, a link at the end of the path is itself opened. */
int tree_open(int top, const char *path, int flags);
/* Opens the directory that holds `path`, for use with basename(path). */
int tree_open_parent(int top, const char *path);
/* Opens a regular file to read, or a link to read its text. It never opens another type. */
int tree_open_contents(int top, const char *path);
/* As tree_open_contents(), for a file that is open with O_PATH. */
int tree_reopen(int fd);
/* Whether errno, after one of these calls, means that nothing is at the path. */
bool tree_is_missing(int code);
/* Adds a directory's names, and sorts the list. */
int tree_list(int top, const char *path, struct strings *names);
/* Removes `name`, in `dir`, with all that is beneath it, however deep. It need not exist. */
int tree_remove(int dir, const char *name);
/* Whether `path` still leads to the open file. */
bool tree_is_at(int fd, const char *path);
/* Raises this process's limit on descriptors as far as it may go. */
void tree_allow_descriptors(void);

/* The caller frees what these three return. The last gives NULL on failure. */
char *tree_join(const char *dir, const char *name);
char *tree_parent(const char *path);
char *tree_link_text(int fd);
/* Whether it is relative, not too long, and has no empty name, no "." and no "..". */
bool tree_path_is_sound(const char *path);

/* Copies a regular file's contents, and keeps its holes. */
int tree_copy_data(int from, int to);
/* Copies the user's extended attributes and the ACLs, or their lack, and never a file capability.
 */
int tree_copy_attributes(int from, int to);
/* For two regular files or two links: 1 if their contents are equal, and 0 if not. */
int tree_same_contents(int one, int other);
