/*
 * The workers do all the reading of what a workload wrote, and have no privilege. log/ turns the
 * kernel's events into the log, net/ answers lookups, and export/ delivers the log. This folder has
 * what they share: channel.h for talking to the agent, and filter.h for their system calls.
 *
 * The agent starts each as root, from its own program or, for export, from bailiff-export. The
 * worker takes the `setup` order, opens what it will need, and calls worker_confine() before it
 * reads anything else. For whatever still needs root it asks the agent, from the list in
 * schemas/workers.proto.
 */
#pragma once

#include <event2/event.h>

#include "settings/settings.h"
#include "workers/channel.h"
#include "workers/filter.h"

struct worker_start {
	Bailiff__Setup *setup;
	struct settings settings;
	Bailiff__Order *order; /* the message that owns `setup` */
};

int worker_begin(struct worker_start *start, struct error *err);
void worker_start_clear(struct worker_start *start);
/* Switches to the worker's user, irreversibly, and installs its filter of system calls. */
int worker_confine(const Bailiff__Setup *setup, enum worker_role role, struct error *err);
/* Answers `setup` with `result`, and with `err` if that is negative. Returns `result`. */
int worker_report(int result, const struct error *err);

/* Sends a request to the agent and waits for the reply. Thread-safe. `out` and `fd` may be NULL. */
int worker_ask(const Bailiff__WorkerRequest *request, Bailiff__Reply **out, int *fd,
	       struct error *err);
/* As worker_ask(), for a request with no arguments. */
int worker_ask_for(Bailiff__WorkerRequest__KindCase kind, Bailiff__Reply **out, int *fd,
		   struct error *err);
/* As worker_ask(), for a request about a cgroup. Returns the reply's number, or 0. */
uint64_t worker_ask_about(Bailiff__WorkerRequest__KindCase kind, uint64_t cgroup);

/* A handler returns this if it has sent the reply itself. */
#define REPLIED 1

/* `*fd` is the order's descriptor or -1, and may be taken. Returns -1, 0 or REPLIED. */
typedef int order_handler(void *context, Bailiff__Order *order, int *fd, Bailiff__Reply *reply,
			  struct error *err);
/* Runs the loop, with `on_tick` each second, until the agent closes the channel of orders. */
void worker_serve(struct event_base *loop, order_handler *handler, event_callback_fn on_tick,
		  void *context);
