/* Builds the deterministic automaton for an NFA. */
#pragma once

#include "policy/compile/states.h"

/* `sharing` allows handovers (bpf/include/table.h). Returns -1 past a limit. Always clear `out`. */
int automaton_build(const struct nfa *nfa, bool sharing, struct automaton *out);
void automaton_clear(struct automaton *automaton);

struct scores automaton_scores(const struct automaton *automaton, uint32_t id);

/* Estimates how many states each rule causes, by rule number. Works after a failure. Free it. */
uint64_t *automaton_blame(const struct automaton *automaton, const struct nfa *nfa);
