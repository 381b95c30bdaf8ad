/*
 * What a recorded run made itself, as bpf/core/made.h would have noted it under the candidate
 * policy. An event says so only where the recorded policy had a rule with `unless: made` of its
 * own.
 */
#pragma once

#include "reports/learn/run.h"

/* Give it each of the run's operations in turn. It tells the operation which of its paths are. */
void made_follow(struct run *run, struct operation *operation);
