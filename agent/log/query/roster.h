/* What a reader knows so far of the host and its live sandboxes, from headers and records. */
#pragma once

#include <stdbool.h>

#include "base/map.h"
#include "event.pb-c.h"

struct roster_entry {
	char *id, *name, *policy_name, *mode, *cgroup;
	uint64_t started;
	Bailiff__SandboxStart *labelled; /* holds the labels and nothing else */
	Bailiff__Totals totals;          /* without the hits */
	void *note;                      /* the reader's own */
	uint64_t header;                 /* the last that listed it */
};

/* All zeroes is an empty one. */
struct roster {
	char *host;                /* NULL until a record tells */
	struct map live;           /* from id to entry, in order of start */
	struct roster_entry ended; /* by the last record, or all zeroes */
	uint64_t headers;
};

void roster_clear(struct roster *roster);

/* Takes in each part of a segment's header. */
void roster_restore(struct roster *roster, const Bailiff__SegmentHeader *header);
/* Takes in a record. Returns its sandbox, if that is known, which lasts until the next call. */
struct roster_entry *roster_add(struct roster *roster, const Bailiff__Event *event);
