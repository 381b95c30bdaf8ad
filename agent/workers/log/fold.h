/*
 * Folds one sandbox's repeats of an operation into records with a count. An operation that is new,
 * or repeated slowly, gets its own record at once. Pending repeats are written before any such
 * record, so a reader who has seen it has seen everything that came before.
 */
#pragma once

#include "log/store/writer.h"

/* After a burst of this size, repeats beyond this rate per second are folded. */
#define FOLD_BURST 1000
#define FOLD_RATE 100
/* Tighter limits, for one process that is denied the same thing again and again. */
#define FOLD_RETRY_BURST 10
#define FOLD_RETRY_RATE 1

/* All zeroes is a valid initial state. */
struct fold {
	struct fold_table *table;
	char *path; /* the file for pending repeats, or NULL; the caller owns it */
};

/*
 * Appends a decision, which has its time and a count of 1, or counts it as a pending repeat. This
 * function and the next return how many operations the log refused.
 */
uint64_t fold_append(struct fold *fold, struct log_writer *log, Bailiff__Event *record);
/* Appends the pending repeats to the log. */
uint64_t fold_release(struct fold *fold, struct log_writer *log);
/* Confirms that the last decision has left the ring, so that no later worker can see it again. */
void fold_confirm(struct fold *fold);
/*
 * Frees the table if nothing is pending and the sandbox has been idle long enough to have full
 * credit.
 */
void fold_trim(struct fold *fold, uint64_t now);
/* Call fold_release() first, or the pending repeats are lost. */
void fold_clear(struct fold *fold);
