/*
 * Marks the changes that the sandbox's policy forbids. The kernel has denied those already, except
 * in audit mode, where the layer takes them and only this keeps them from the real directory.
 */
#pragma once

#include "workspace/sides.h"

int judge_changes(struct sides *sides, struct error *err);
/* Sets `secret`, by the real files as conflicts_find() has just found them. */
int judge_secrets(struct sides *sides, struct error *err);
