/*
 * Replaces another build's programs while sandboxes run under them.
 *
 * The old programs stay attached until the new ones are attached too and have all their state. A
 * call must pass both in between, so nothing is allowed that either would deny. Nothing is removed
 * before the last step, so after a crash every pinned map is still kept up to date by some set of
 * programs, and the next agent starts the upgrade again from whatever is pinned.
 */
#pragma once

#include "kernel/kernel.h"

/*
 * `compile` is called for each sandbox whose table is not in this build's format. If anything
 * cannot be carried over, this fails and leaves the old programs in force.
 */
int upgrade_programs(table_compiler *compile, struct error *err);

/* Whether an upgrade left events unread in an old ring buffer, and the log has yet to say so. */
bool upgrade_stranded_events(void);
void upgrade_note_recorded(void);
