/* The agent's orders to the log worker. */
#pragma once

#include "daemon/registry.h"

/* Fills in the rest of `registry->log`, whose setup and descriptors are set, and starts it. */
int log_worker_start(struct registry *registry, struct error *err);

/* Tells it of a sandbox that the log may have already, or of a change in one. */
void log_worker_track(struct entry *entry);
/*
 * Stops its reading of events, so that it throws away none of a sandbox that it has yet to hear of.
 * Fails if the log has no room for another. Follow it with one of the next two, even then.
 */
int log_worker_hold(struct registry *registry, struct error *err);
void log_worker_go(struct registry *registry);
/* `request` is NULL, or names the variables to mask. `position` may be NULL. */
int log_worker_begin(struct entry *entry, const Bailiff__StartRequest *request,
		     struct log_position *position, struct error *err);
int log_worker_reload(struct entry *entry, const Bailiff__SandboxStart *start,
		      const Bailiff__StartRequest *request, struct error *err);

/* With `durable`, they follow every event so far, and it returns 1 if they are not signed yet. */
int log_worker_append(struct registry *registry, Bailiff__Event **events, size_t count,
		      bool durable, struct error *err);
int log_worker_append_loss(struct entry *entry, enum action action, uint64_t count, const char *why,
			   struct error *err);
/* Appends a record of type agent. Returns whether the log took it. */
bool log_worker_note(struct registry *registry, enum action action, const char *target,
		     const char *detail);
int log_worker_probe(struct entry *entry, const Bailiff__ProbeRequest *request,
		     Bailiff__Reply **out, struct error *err);
/* See `Reply` for `again` and `trouble`. */
int log_worker_end(struct entry *entry, Bailiff__Reply **out, struct error *err);
/* What the log has of the live sandbox `id`, or with "" of them all, less their policies. */
int log_worker_list(struct registry *registry, const char *id, Bailiff__Reply **out,
		    struct error *err);
