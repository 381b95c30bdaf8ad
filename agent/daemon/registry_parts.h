/* What the files behind registry.h share. */
#pragma once

#include "daemon/registry.h"

/* registry.c */
void registry_forget(struct registry *registry, struct entry *entry);

/* intake.c. The first two are a gate's callbacks, with the entry as their context. */
bool intake_may_look_up(void *context);
bool intake_lookup(void *context, Bailiff__Event *record);
/* Appends the repeats that are held, as must be done before any other record of the sandbox. */
void intake_release(struct entry *entry);
void intake_forget(struct entry *entry);
/* Reads a batch though the disk is full, into the log's reserve. False once that is too low. */
bool intake_read_into_reserve(struct registry *registry);
/* Appends a loss record if `sandbox`, or the agent, has lost more than the log says. */
int intake_report_losses(struct entry *entry, const struct sandbox *sandbox, struct error *err);

/* upkeep.c */
void watch_forget(struct entry *entry);
