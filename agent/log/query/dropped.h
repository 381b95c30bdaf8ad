/* Tells readers what retention has taken from a log, and why. */
#pragma once

#include <stdbool.h>

#include "event.pb-c.h"

/* Finds how much of a sandbox's records a retention record dropped. NULL if none. */
const Bailiff__Share *retention_usage_of(const Bailiff__Retention *retention,
					 const char *name_or_id);

/* Whether the segment is older than all that the log now holds. */
bool log_has_dropped(const char *state_dir, uint64_t segment);

/*
 * Explains why a sandbox's start record may be missing from the log. Returns a sentence for the
 * caller to free, or NULL if retention has dropped nothing.
 */
char *log_explain_dropped(const char *state_dir, const char *name_or_id);
/* Prints the sentence of log_explain_dropped() as a warning. */
void log_warn_dropped(const char *state_dir, const char *name_or_id);
/* As log_warn_dropped(), but only if the sandbox's start record is gone. */
void log_warn_if_cut(const char *state_dir, const char *name_or_id);
/* Warns if records from `since` on may have been dropped. */
void log_warn_dropped_since(const char *state_dir, uint64_t since);
