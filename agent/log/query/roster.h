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
	void *note;                      /* for the caller's own use */
	uint64_t header;                 /* the last header that listed the sandbox */
};

/* The live sandboxes. All zeroes is an empty roster. */
struct roster {
	char *host;                /* NULL until a record names the host */
	struct map live;           /* from id to entry, in order of start */
	struct roster_entry ended; /* the sandbox that the last record ended, or all zeroes */
	uint64_t headers;
};

void roster_clear(struct roster *roster);

/* Updates the roster from a segment's header. Call it for each part of the header. */
void roster_restore(struct roster *roster, const Bailiff__SegmentHeader *header);
/* Updates the roster from a record. Returns its sandbox or NULL, valid until the next call. */
struct roster_entry *roster_add(struct roster *roster, const Bailiff__Event *event);
