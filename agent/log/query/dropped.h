/* Tells readers what retention has taken from a log, and why. */
#pragma once

#include <stdbool.h>

#include "event.pb-c.h"

/* The sandbox's part of what a retention record dropped, or NULL. */
const Bailiff__Share *retention_share(const Bailiff__Retention *retention, const char *name_or_id);

/* Whether the segment is older than all that the log now holds. */
bool log_has_dropped(const char *state_dir, uint64_t segment);

/*
 * For a sandbox whose start record is not in the log: a sentence for the caller to free, or NULL
 * if retention has taken nothing.
 */
char *log_explain_dropped(const char *state_dir, const char *name_or_id);
/* Prints that sentence. */
void log_warn_dropped(const char *state_dir, const char *name_or_id);
/* The same, but it first looks for the start record. */
void log_warn_if_cut(const char *state_dir, const char *name_or_id);
/* Warns if records from `since` on may have been dropped. */
void log_warn_dropped_since(const char *state_dir, uint64_t since);
