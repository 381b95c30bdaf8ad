#pragma once

#define UNKNOWN_BUILD "unknown"

/* The linker's hash of this binary, in hex: equal exactly when two binaries are the same build. */
const char *build_id(void);
