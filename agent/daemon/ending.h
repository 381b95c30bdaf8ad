/* A sandbox's end: from noticing it to its end record. */
#pragma once

#include "daemon/registry.h"

/* Kills what is left of it. registry_step() sees to the rest. The first cause given stands. */
void sandbox_end(struct entry *entry, const char *cause, int status);
/* Ends it and kills nothing. */
void sandbox_lift(struct entry *entry, const char *cause);
/* Ends it if its cgroup has gone, or the `run` that it belongs to. */
void sandbox_notice_end(struct entry *entry);
/* Call it often while `ending` is not 0. */
void registry_step(struct registry *registry);
