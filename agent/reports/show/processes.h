/*
 * A sandbox's process tree. The log has no record of a fork or an exit, so a second exec by one
 * process looks just like the first by another that got its pid. An entry is therefore one program
 * that a pid ran, under the entry that its parent's pid had at the time, which is true of both.
 */
#pragma once

#include "base/json.h"
#include "event.pb-c.h"

/* It keeps a few thousand more than `limit`, and forgets the longest idle of those with no child.
 */
struct processes *processes_new(size_t limit);
void processes_free(struct processes *tree);
/* Says that bailiff started the sandbox's commands, so that their parents are outside it. */
void processes_set_launched(struct processes *tree);

/* Returns the id of the record's process, or 0 if it has none or there is no room. */
uint64_t processes_add(struct processes *tree, const Bailiff__Event *event);
/* Keeps the process and its ancestors for good. False if too many are kept already. */
bool processes_keep(struct processes *tree, uint64_t id);
/* The same from a small budget of its own, so that it takes no room from a denial's process. */
void processes_favour(struct processes *tree, uint64_t id);
/* Whether the record is of an exec that went ahead. */
bool event_starts_program(const Bailiff__Event *event);

/* Cuts the tree down to its limit, and returns a new array in which each parent comes first. */
json_t *processes_finish(struct processes *tree, uint64_t *left_out);
/* After that: a process's object in the array, or NULL if it was left out. */
json_t *processes_find(const struct processes *tree, uint64_t id);
