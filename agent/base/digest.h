#pragma once

#include <stdint.h>

#include "base/wait.h"

#define SHA256_SIZE 32

/* Computes SHA-256(first || second). `out` may overlap the input. */
void sha256_pair(const void *first, size_t first_size, const void *second, size_t second_size,
		 uint8_t out[SHA256_SIZE]);

/* The SHA-256 of the plain file that is open as `fd`, which errors call `path`. */
int open_file_digest(int fd, const char *path, uint8_t out[SHA256_SIZE], struct error *err);
/* As open_file_digest(), but gives up when `wait` does. */
int open_file_digest_within(int fd, const char *path, struct wait *wait, uint8_t out[SHA256_SIZE],
			    struct error *err);
/* The SHA-256 of a plain file. `flags` are further ones for open(). */
int file_digest(int dir, const char *path, int flags, uint8_t out[SHA256_SIZE], struct error *err);
