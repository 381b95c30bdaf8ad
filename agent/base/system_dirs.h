/* Tells the host's own directories from those where people keep their work. */
#pragma once

#include <stdbool.h>

/* `path` is absolute and has no symlinks. */
bool is_system_dir(const char *path);
/* Returns why `dir` is unsafe as a default $WORKDIR, or NULL; free it. `home` may be NULL. */
char *workdir_refusal(const char *dir, const char *home);
