/* The agent's orders to the network worker. */
#pragma once

#include "daemon/registry.h"

/* Fills in the rest of `registry->net`, and starts it with the gates that are placed by then. */
int net_worker_start(struct registry *registry, struct error *err);

/* Gives the sandbox a gate in the network namespace of `pid`, for the next function to open. */
int gate_place(struct entry *entry, pid_t pid, struct error *err);
/* Opens it, or gives it the entry's new policy. `hosts` may be NULL if they have been applied. */
int gate_apply(struct entry *entry, const char *hosts, struct error *err);
/* On return, each of its lookups is on its way to the log. */
void gate_remove(struct entry *entry);
