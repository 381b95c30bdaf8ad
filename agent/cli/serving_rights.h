/* What `serve` gives up before it reads a log or a request. */
#pragma once

#include <sys/types.h>

#include "base/memory.h"

/* Whom the console runs as: a user of its own in place of root, and anyone else as they are. */
void serving_user(uid_t *uid, gid_t *gid);
/*
 * Becomes that user, with no capability and a filter on its system calls. In place of root, it
 * reads the logs through their groups. Call it before there are threads.
 */
int serving_confine(const struct strings *state_dirs, struct error *err);
