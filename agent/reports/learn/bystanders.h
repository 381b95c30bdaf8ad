/* Credentials that no run touched, but that lie in a directory which the new policy grants. */
#pragma once

#include "reports/learn/needs.h"

/*
 * Looks on this host's disk, at no more than `*entries` names, and counts those down. The run's
 * candidate is the new policy. Returns whether it added to the draft's files.deny.
 */
bool deny_bystanders(struct needs *needs, const struct run *run, size_t *entries);
