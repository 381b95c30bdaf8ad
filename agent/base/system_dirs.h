/* Tells the host's own directories from those where people keep their work. */
#pragma once

#include <stdbool.h>

/* `path` is absolute and has no symlinks. */
bool is_system_dir(const char *path);
/* Why `dir` cannot be $WORKDIR unless the user says so, or NULL. `home` may be NULL. Free it. */
char *workdir_refusal(const char *dir, const char *home);
