#pragma once

#define UNKNOWN_BUILD "unknown"

/* The linker's hash of the command, in hex. The other programs of the same build are given it too.
 */
const char *build_id(void);
