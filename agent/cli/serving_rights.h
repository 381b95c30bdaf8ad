/* What `serve` gives up before it reads a log or a request. */
#pragma once

#include <sys/types.h>

#include "base/memory.h"

/* Whom the console runs as: a user of its own in place of root, and anyone else as they are. */
void serving_user(uid_t *uid, gid_t *gid);
/* The group through which that user of its own reads the logs. */
gid_t serving_log_group(void);
/* Becomes the user, with no capability and a filter on its system calls. Call it before there are
 * threads. */
int serving_confine(const struct strings *state_dirs, struct error *err);
