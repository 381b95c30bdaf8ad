/* Builds the deterministic automaton for an NFA. */
#pragma once

#include "policy/compile/states.h"

/* Without `sharing` there is no handover. Returns -1 past a limit. Clear `out` either way. */
int automaton_build(const struct nfa *nfa, bool sharing, struct automaton *out);
void automaton_clear(struct automaton *automaton);

struct scores automaton_scores(const struct automaton *automaton, uint32_t id);

/* By rule number, how much each does to tell states apart. Works after a failure too. Free it. */
uint64_t *automaton_blame(const struct automaton *automaton, const struct nfa *nfa);
