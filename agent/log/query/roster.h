/* What a reader knows so far of the host and its live sandboxes, from headers and records. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>

#include "event.pb-c.h"

struct roster_entry {
	char *id, *name, *policy_name, *mode, *cgroup;
	uint64_t started;
	Bailiff__SandboxStart *labelled; /* holds the labels and nothing else */
	Bailiff__Totals totals;          /* without the hits */
	void *note;                      /* the reader's own */
	uint64_t header;                 /* the last that listed it */
	TAILQ_ENTRY(roster_entry) link;
};

struct roster {
	char *host; /* NULL until a record tells */
	size_t count;
	TAILQ_HEAD(, roster_entry) all; /* in order of start */
	void *by_id;                    /* a tsearch() tree */
	struct roster_entry *ended;     /* by the last record */
	uint64_t headers;
};

void roster_init(struct roster *roster);
void roster_clear(struct roster *roster);

/* Takes in each part of a segment's header. */
void roster_restore(struct roster *roster, const Bailiff__SegmentHeader *header);
/* Takes in a record. Returns its sandbox, if that is known, which lasts until the next call. */
struct roster_entry *roster_add(struct roster *roster, const Bailiff__Event *event);
