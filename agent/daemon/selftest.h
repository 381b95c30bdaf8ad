/*
 * Proves that the installed programs really run, since attaching can succeed where they never will.
 */
#pragma once

#include "kernel/kernel.h"

/* A child, in a sandbox that allows nothing, must be denied a file and a connection. */
int selftest(struct kernel *kernel, struct error *err);
