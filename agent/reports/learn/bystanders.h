/* Credentials that no run touched, but that lie in a directory which the new policy grants. */
#pragma once

#include "reports/learn/needs.h"

/*
 * Searches this host's disk, and adds such files to the draft's files.deny. The run's candidate
 * must be the new policy. Counts `*entries` down, and stops at 0. Returns whether it added any.
 */
bool deny_bystanders(struct needs *needs, const struct run *run, size_t *entries);
