#include "daemon/loop_memory.h"

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* Only the pages that are used take memory. */
static union slot {
	union slot *next;
	char bytes[32];
} slots[1 << 16], *spare;
static size_t used;

static bool is_slot(const void *memory)
{
	return (uintptr_t)memory - (uintptr_t)slots < sizeof(slots);
}

static void *take(size_t size)
{
	union slot *slot = spare;

	if (size > sizeof(*slot) || (!slot && used == COUNT(slots)))
		return malloc(size);
	if (!slot)
		return &slots[used++];
	spare = slot->next;
	return slot;
}

static void give_back(void *memory)
{
	union slot *slot = memory;

	if (!is_slot(memory)) {
		free(memory);
		return;
	}
	slot->next = spare;
	spare = slot;
}

static void *resize(void *memory, size_t size)
{
	void *larger;

	if (!is_slot(memory))
		return realloc(memory, size);
	if (size <= sizeof(union slot))
		return memory;
	larger = malloc(size);
	if (larger) {
		memcpy(larger, memory, sizeof(union slot));
		give_back(memory);
	}
	return larger;
}

void loop_memory_pack(void)
{
	event_set_mem_functions(take, resize, give_back);
}
