/*
 * Folds one sandbox's repeats of an operation into records with a count. An operation that is new,
 * or that is repeated at an honest pace, gets a record of its own at once. What is held goes to the
 * log ahead of any such record, so a reader who has seen it has seen all that came before it.
 */
#pragma once

#include "log/store/writer.h"

/* Past these bursts, whatever comes faster than these rates a second is folded. */
#define FOLD_BURST 1000
#define FOLD_RATE 100
/* For one process that is refused the same thing again. */
#define FOLD_RETRY_BURST 10
#define FOLD_RETRY_RATE 1

/* All zeroes is an empty one. */
struct fold {
	struct fold_table *table;
	char *path; /* the caller's: where repeats are held, for held_recover(); or NULL */
};

/*
 * Appends a decision, which has its time and a count of 1, or holds it. This and the next return
 * how many operations the log refused.
 */
uint64_t fold_append(struct fold *fold, struct log_writer *log, Bailiff__Event *record);
/* Appends what is held. */
uint64_t fold_release(struct fold *fold, struct log_writer *log);
/* Says that no later agent can be given the last decision again. */
void fold_confirm(struct fold *fold);
/* Frees its memory if nothing is held, and nothing has come for so long that it would not matter.
 */
void fold_trim(struct fold *fold, uint64_t now);
/* Release first. */
void fold_clear(struct fold *fold);
