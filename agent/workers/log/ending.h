/* A sandbox's end record, which is written only when its numbers add up. */
#pragma once

#include "workers/log/recorder.h"

/* Call it once the sandbox is removed from the kernel. Returns 1 while events may still arrive. */
int ending_append(struct tracked *sandbox, Bailiff__SandboxEnd *end, struct error *err);
