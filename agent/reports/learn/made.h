/*
 * Tracks which files a recorded run created, as bpf/core/made.h would under the candidate policy.
 * The events say so only where the recorded policy had its own rule with `unless: made`.
 */
#pragma once

#include "reports/learn/run.h"

/* Call it with each operation in order. Sets `target_made` and `destination_made`. */
void made_follow(struct run *run, struct operation *operation);
