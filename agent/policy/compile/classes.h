/* Which directories can be renamed to one another. */
#pragma once

#include "policy/compile/automaton.h"

/*
 * Returns a class for each state, for the caller to free; 0 if the state is not a directory. Two
 * directories are in one class exactly when ACCESS_MOVE (bpf/include/table.h) allows the rename.
 */
uint32_t *move_classes(const struct automaton *automaton);
