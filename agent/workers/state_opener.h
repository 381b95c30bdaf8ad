/*
 * Lets a reader that gives up root go on finding the log. A state directory is root's alone, since
 * it has the host's key, and what is in it may be made or replaced at any time.
 *
 * So a child for each stays root. It takes only a number, which picks a name from a fixed list, and
 * gives a descriptor that opens nothing by itself: the file's own permissions still apply to the
 * reader.
 */
#pragma once

#include "base/memory.h"

/* Starts the children, and makes open_privileged() ask them. Call it before there are threads. */
int state_opener_start(const struct strings *state_dirs, struct error *err);
