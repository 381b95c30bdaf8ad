/* The agent's orders to the log worker. */
#pragma once

#include "daemon/registry.h"

/* Fills in the rest of `registry->log`, whose setup and descriptors are set, and starts it. */
int log_worker_start(struct registry *registry, struct error *err);

/* Tells the worker about a sandbox that it may not know yet, or about a change in one. */
void log_worker_track(struct entry *entry);
/*
 * Pauses the worker's reading, so that it discards no event of a sandbox that it has yet to hear
 * of. Fails if the log has no room for a new sandbox. Even then, follow it with one of the next
 * two.
 */
int log_worker_pause(struct registry *registry, struct error *err);
void log_worker_go(struct registry *registry);
/* Records the start and resumes reading. `request`, which names variables to mask, may be NULL. */
int log_worker_begin(struct entry *entry, const Bailiff__StartRequest *request,
		     struct log_position *position, struct error *err);
int log_worker_label(struct entry *entry, const Bailiff__LabelRequest *request,
		     Bailiff__Caller *caller, struct error *err);
int log_worker_reload(struct entry *entry, const Bailiff__SandboxStart *start,
		      const Bailiff__StartRequest *request, struct error *err);
/* Records those of the entry's tools that an `exec -p` added, unless the log has them. */
int log_worker_add_tools(struct entry *entry, struct error *err);

/* Appends records. With `durable` they follow all events so far, and 1 means not signed yet. */
int log_worker_append(struct registry *registry, Bailiff__Event **events, size_t count,
		      bool durable, struct error *err);
int log_worker_append_loss(struct entry *entry, enum action action, uint64_t count, const char *why,
			   struct error *err);
/* Appends a record of type agent. Returns whether the log took it. */
bool log_worker_note(struct registry *registry, enum action action, const char *target,
		     const char *detail);
int log_worker_probe(struct entry *entry, const Bailiff__ProbeRequest *request,
		     Bailiff__Reply **out, struct error *err);
/* Has a trip recorded, unless it is already. */
int log_worker_trip(struct entry *entry, const struct trip *trip, bool audit, struct error *err);
/* Has the sandbox's events and losses so far stored. `position` gets the log's end. */
int log_worker_collect(struct entry *entry, struct log_position *position, struct error *err);
/* Asks for the end record. `Reply` in schemas/workers.proto explains `again` and `trouble`. */
int log_worker_end(struct entry *entry, Bailiff__Resources *resources, Bailiff__Reply **out,
		   struct error *err);
/* Fetches the log's view of the live sandbox `id`, or with "" of all of them, without policies. */
int log_worker_list(struct registry *registry, const char *id, Bailiff__Reply **out,
		    struct error *err);
