/* Who may use the log's disk: a limit for each sandbox, and a reserve for when it is full. */
#pragma once

#include "workers/log/recorder.h"

/* Opens the log, and makes what room the settings allow on a full disk. */
int room_open_log(struct recorder *recorder, struct state_access *state_access, struct error *err);
/* Fails while the log cannot take a new sandbox. */
int room_check(struct recorder *recorder, struct error *err);

/* Whether the log is to take a decision of the sandbox's. One that it does not is lost. */
bool room_admits(struct tracked *sandbox, const Bailiff__Event *record);
/* Whether events may leave the kernel on a full disk, to get at those of a sandbox that ends. */
bool room_may_read(const struct recorder *recorder);
/* Lifts a sandbox's limit if there is room again. Call it about once a second. */
void room_review(struct tracked *sandbox);
