/* Who may use the log's disk: a limit for each sandbox, and a reserve for when it is full. */
#pragma once

#include "daemon/registry.h"
#include "settings/settings.h"

/* Opens the log, and makes what room the settings allow on a full disk. */
int log_room_open(struct registry *registry, const char *state_dir, const struct settings *settings,
		  struct error *err);
/* Fails while the log cannot take a new sandbox. */
int log_room_check(struct registry *registry, struct error *err);

/* Whether the log is to take a decision of the sandbox's. One that it does not is lost. */
bool log_room_admits(struct entry *entry, const Bailiff__Event *record);
/* Whether events may leave the kernel on a full disk, to get at those of a sandbox that ends. */
bool log_room_may_read(const struct registry *registry);
/* Lifts a sandbox's limit if there is room again. Call it about once a second. */
void log_room_review(struct entry *entry);
