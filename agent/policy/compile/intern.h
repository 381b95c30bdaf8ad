/* Gives each distinct array of 32-bit words a number, from 0, in order of first appearance. */
#pragma once

#include <stdint.h>

#include "base/memory.h"

struct words {
	uint32_t *items;
	size_t count, capacity;
};

/* All zeroes is an empty interner. */
struct interner {
	struct words words; /* the runs, end to end */
	struct words ends;  /* where each one ends; its count is the number of runs */
	struct intern_slot *slots;
	size_t slot_count;
};

/* `run` must not point into the interner. */
uint32_t intern(struct interner *interner, const uint32_t *run, size_t count);
void interner_clear(struct interner *interner);

/* Returns the array with this id, valid until the next intern(). `count` may be NULL. */
static inline const uint32_t *interned(const struct interner *interner, uint32_t id, size_t *count)
{
	uint32_t start = id ? interner->ends.items[id - 1] : 0;

	if (count)
		*count = interner->ends.items[id] - start;
	return interner->words.items + start;
}

void words_clear(struct words *words);
