/* Proof that the installed programs run: attaching them succeeds also where they never will. */
#pragma once

#include "kernel/kernel.h"

/* A child, in a sandbox that allows nothing, must be denied a file and a connection. */
int selftest(struct kernel *kernel, struct error *err);
