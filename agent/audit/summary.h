/* What one sandbox's records add up to: its denials, grouped, and the paths that it changed. */
#pragma once

#include <stdio.h>

#include "audit/reader.h"
#include "base/json.h"

/* Past this many distinct denials or changed paths, the rest are only counted. */
#define SUMMARY_LIMIT 100000

struct denial {
	char *type, *action, *protocol, *rule;
	char *target, *destination;
	bool enforced;
	uint64_t count;
};

struct summary {
	char *name, *policy_digest, *cause;
	VEC(struct denial) denials; /* in order of first sight, quiet ones aside */
	uint64_t denied, ungrouped, quiet, lost;
	bool enforced, audited; /* whether there are denials, and would-be ones */
	bool gap;               /* an unknown number of events is missing */
	char *unenforced;       /* why the policy may not have been enforced throughout, or NULL */
	char *dropped;          /* what retention took before it was read, or NULL */
	uint64_t records;
	bool ended;
	json_t *changed; /* an object whose keys are paths, and true for a rename's destination */
	bool changes_cut;
};

int summary_read(const char *state_dir, const struct log_position *from, const char *sandbox_id,
		 struct summary *out, struct error *err);
void summary_clear(struct summary *summary);

/* The line of a policy that would allow it, or NULL if there is none. The caller frees it. */
char *denial_remedy(const struct denial *denial);

/* Prints nothing where nothing was denied or lost. */
void summary_print(const struct summary *summary, FILE *out);
json_t *summary_denials_json(const struct summary *summary);
