/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Rebuilds the path that a workload passed to a call, when the kernel's lookup stopped partway.
 * `lookup` is the address of a struct nameidata. Both functions overwrite `op->data`.
 */
#pragma once

#include "bpf/core/operation.h"

/*
 * `op->text` must hold the directory where the lookup stopped. Appends the names that were still to
 * come, and returns whether there were any. Sets `walk.fault` if the path is too long.
 */
int typed_extend(struct operation *op, __u64 lookup);
/* Whether this is an execve() of a path in one of PATH's directories, as in a search of PATH. */
int typed_is_search(struct operation *op, __u64 lookup);
