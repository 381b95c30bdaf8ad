/* A sandbox's end: from noticing it to its end record. */
#pragma once

#include "daemon/registry.h"

/*
 * Kills the sandbox's processes, and registry_step() does the rest. The first cause given is kept.
 */
void sandbox_end(struct entry *entry, const char *cause, int status);
/* Ends a sandbox by removing it from the kernel, without killing anything. */
void sandbox_lift(struct entry *entry, const char *cause);
/* Ends a sandbox if its cgroup has been removed, or the `run` that owns it has died. */
void sandbox_notice_end(struct entry *entry);
/* Advances the sandboxes that are ending. Call it often while `ending` is not 0. */
void registry_step(struct registry *registry);
