/*
 * Keeps state directories within reach of a reader that is about to give up root, and may then be
 * unable to search the directories above them. Each file's own permissions still apply.
 */
#pragma once

#include "base/accounts.h"

/*
 * Makes open_privileged() find what is in `state_dir`, and adds the groups of its folders to
 * `groups`. Call it before there are threads.
 */
void state_dir_keep_open(const char *state_dir, struct group_ids *groups);
