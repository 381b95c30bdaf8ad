/*
 * The log is the host's signed record of events: a series of numbered files, called segments, in
 * STATE_DIR/log. This header names those files and creates and replaces them safely; frame.h lays
 * out the frames that they consist of. Below this folder, seal/ hashes and signs the records,
 * store/ writes the log, and query/ reads it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

#define SEGMENT_NAME_SIZE 32

/* A position between two frames. The offset counts uncompressed bytes. */
struct log_position {
	uint64_t segment, offset;
};

struct log_dir {
	int fd;
	char *path;
};

#define LOG_DIR_INIT ((struct log_dir){ .fd = -1 })

int log_dir_open(const char *state_dir, struct log_dir *dir, struct error *err);
/* Opens any directory, for use with the functions below that do not deal in segments. */
int log_dir_open_path(const char *path, struct log_dir *dir, struct error *err);
void log_dir_close(struct log_dir *dir);
/* Takes the writer's lock. The error's code is EWOULDBLOCK if another writer holds it. */
int log_dir_lock(const struct log_dir *dir, struct error *err);
/* Whether `name`, in `dir`, still leads to the open file `fd`. */
bool is_file_at(int fd, int dir, const char *name);

/* Writes the segment's file name into `name`, and returns `name`. */
char *segment_name(uint64_t number, bool compressed, char name[SEGMENT_NAME_SIZE]);
bool segment_exists(const struct log_dir *dir, uint64_t number);

/* The numbers of the first, last and first uncompressed segments in a range; 0 for none. */
struct segment_span {
	uint64_t first, last, first_plain;
};

int log_dir_span(const struct log_dir *dir, uint64_t from, uint64_t to, struct segment_span *out,
		 struct error *err);
/* Every name in the directory, in no order. */
int log_dir_list(const struct log_dir *dir, struct strings *names, struct error *err);

/* Makes an empty file that only its owner and group can read, in place of any other. Returns it, or
 * -1. */
int log_dir_create(const struct log_dir *dir, const char *name, struct error *err);
/* Appends all of `from` after `offset` to `to`. Returns -1 with errno set. */
int log_dir_copy(int from, uint64_t offset, int to);
/* Syncs the finished file `draft`, renames it to `name`, and syncs the directory. */
int log_dir_publish(const struct log_dir *dir, int fd, const char *draft, const char *name,
		    struct error *err);
/* Replaces a small file atomically. Waits for the disk only if `durable` is set. */
int log_dir_store(const struct log_dir *dir, const char *name, const char *text, mode_t mode,
		  bool durable, struct error *err);
