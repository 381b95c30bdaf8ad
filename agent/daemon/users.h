/* The workers' users, and the files that are theirs. */
#pragma once

#include "workers.pb-c.h"
#include "workers/filter.h"

/* Sets `uid` and `gid`: those of the user that an installation makes, or else a fixed number. */
void worker_user(enum worker_role role, Bailiff__Setup *setup);
/*
 * Gives a directory and its plain files to a worker's user, and lets that user's group read them.
 */
int hand_over_dir(int fd, const char *path, const Bailiff__Setup *user, struct error *err);
