/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Paths that the kernel's lookup gave up on. Both functions use the operation's data as scratch. */
#pragma once

#include "bpf/core/operation.h"

/*
 * The operation's text is the directory where the lookup stands. Adds the names that were still to
 * come, and returns whether there were any. Sets `walk.fault` if the whole is too long.
 */
int typed_extend(struct operation *op, __u64 lookup);
/* Whether the lookup is of a program that execve() was given in a directory of PATH. */
int typed_is_search(struct operation *op, __u64 lookup);
