#include "policy/compile/intern.h"

#include <stdbool.h>

#define FIRST_SLOT_COUNT 16

struct intern_slot {
	uint32_t hash;
	uint32_t number; /* the id plus one; 0 in an empty slot */
};

static uint32_t hash_run(const uint32_t *run, size_t count)
{
	const uint64_t golden = 0x9e3779b97f4a7c15;
	uint64_t hash = count;

	for (size_t i = 0; i < count; i++) {
		hash = (hash + run[i]) * golden;
		hash ^= hash >> 32;
	}
	return (hash * golden) >> 32;
}

static void grow(struct interner *interner)
{
	size_t count = interner->slot_count ? 2 * interner->slot_count : FIRST_SLOT_COUNT;
	struct intern_slot *slots = xcalloc(count, sizeof(*slots));

	for (size_t i = 0; i < interner->slot_count; i++) {
		size_t at = interner->slots[i].hash & (count - 1);

		if (!interner->slots[i].number)
			continue;
		while (slots[at].number)
			at = (at + 1) & (count - 1);
		slots[at] = interner->slots[i];
	}
	free(interner->slots);
	interner->slots = slots;
	interner->slot_count = count;
}

static bool holds(const struct interner *interner, uint32_t id, const uint32_t *run, size_t count)
{
	size_t known_count;
	const uint32_t *known = interned(interner, id, &known_count);

	if (known_count != count)
		return false;
	for (size_t i = 0; i < count; i++)
		if (known[i] != run[i])
			return false;
	return true;
}

/* Finds the slot that holds the run, or else the empty slot where it would go. */
static inline struct intern_slot *slot_for(const struct interner *interner, uint32_t hash,
					   const uint32_t *run, size_t count)
{
	for (size_t at = hash;; at++) {
		struct intern_slot *slot = &interner->slots[at & (interner->slot_count - 1)];

		if (!slot->number ||
		    (slot->hash == hash && holds(interner, slot->number - 1, run, count)))
			return slot;
	}
}

uint32_t intern(struct interner *interner, const uint32_t *run, size_t count)
{
	uint32_t hash = hash_run(run, count);
	struct intern_slot *slot;

	if (4 * interner->ends.count >= 3 * interner->slot_count)
		grow(interner);
	slot = slot_for(interner, hash, run, count);
	if (slot->number)
		return slot->number - 1;
	for (size_t i = 0; i < count; i++)
		VEC_PUSH(&interner->words, run[i]);
	VEC_PUSH(&interner->ends, interner->words.count);
	*slot = (struct intern_slot){ hash, interner->ends.count };
	return slot->number - 1;
}

void interner_clear(struct interner *interner)
{
	words_clear(&interner->words);
	words_clear(&interner->ends);
	free(interner->slots);
	*interner = (struct interner){ 0 };
}

void words_clear(struct words *words)
{
	free(words->items);
	*words = (struct words){ 0 };
}
