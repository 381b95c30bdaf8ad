#pragma once

#define UNKNOWN_BUILD "unknown"

/* Returns the linker's build id, in hex. bailiff-export is linked with the same id. */
const char *build_id(void);
