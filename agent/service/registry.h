/* The host's sandboxes, from cgroup to end record, and their events on the way to the log. */
#pragma once

#include <sys/queue.h>

#include "audit/redact.h"
#include "audit/writer.h"
#include "control.pb-c.h"
#include "kernel/kernel.h"

#define SANDBOX_ID_SIZE 33

struct entry {
	char id[SANDBOX_ID_SIZE];
	char *name, *path;
	uint64_t cgroup;
	const struct live_sandbox *live; /* NULL until it starts */
	bool owned;                      /* by a connection */
	uint64_t dropped;                /* events that the log had no room for */

	char *cause; /* set once it is ending */
	int status;
	uint64_t empty_since_ms;

	TAILQ_ENTRY(entry) in_order;
	LIST_ENTRY(entry) in_bucket;
};

struct registry {
	struct kernel *kernel;
	struct log_writer *log;
	struct redactor *redactor;
	/* Called as an entry goes, with NULL or with why its record is not yet on disk. */
	void (*on_end)(void *context, const struct entry *entry, const struct error *trouble);
	void *context;

	TAILQ_HEAD(, entry) entries;
	LIST_HEAD(, entry) buckets[SANDBOX_LIMIT];
	size_t count, ending;
	uint64_t boot_time, lost_seen;
	bool log_failing;
};

void registry_init(struct registry *registry);
/* Forgets the entries and leaves their sandboxes running, for the next agent to adopt. */
void registry_clear(struct registry *registry);
/* Takes over what the log and the kernel say is live, and clears away what is not. */
void registry_adopt(struct registry *registry);

/* By name or id. */
struct entry *registry_find(const struct registry *registry, const char *key);
/* An empty `name` gets one made up. */
int registry_create(struct registry *registry, const char *name, struct entry **out,
		    struct error *err);
int registry_start(struct registry *registry, struct entry *entry, Bailiff__StartRequest *request,
		   struct log_position *position, struct error *err);
/* Kills what is left of it. registry_step() sees to the rest. The first cause given stands. */
void registry_end(struct registry *registry, struct entry *entry, const char *cause, int status);

/* An event_handler for kernel_open(). */
void registry_on_event(void *context, const struct raw_event *event, size_t size);
/* Moves waiting events to the log. */
void registry_collect(struct registry *registry);
/* Call it often while `ending` is not 0. */
void registry_step(struct registry *registry);
/* Call it about once a second. */
void registry_tick(struct registry *registry);
