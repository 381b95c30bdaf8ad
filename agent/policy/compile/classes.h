/* Which directories can be renamed to one another. */
#pragma once

#include "policy/compile/automaton.h"

/*
 * A class for each state, for the caller to free; 0 for those that are no directory. Two
 * directories share one exactly when ACCESS_MOVE in bpf/include/table.h says so.
 */
uint32_t *move_classes(const struct automaton *automaton);
