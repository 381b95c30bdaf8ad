/* Selects the sandboxes that go into a bundle. */
#pragma once

#include <stdint.h>

#include "reports/evidence/manifest.h"
#include "reports/evidence/period.h"

/* A sandbox must meet all of it: one of the names, every label, and the period. */
struct selection {
	struct strings names;  /* names or ids; a name means its newest sandbox */
	struct strings labels; /* NAME=VALUE */
	uint64_t since, until; /* it was alive at some time between them; 0 for no limit */
};

struct choice {
	struct map sandboxes;        /* from id to a zeroed struct listing */
	struct map probes;           /* the ids of the sandboxes whose probes those rely on */
	const struct strings *names; /* the selection's */
	size_t count;                /* how many have a signed start record */
	uint64_t from_segment;       /* 0 for the oldest */
	uint64_t agent_seq;          /* the start record of the agent that ran the first of them */
	uint64_t sealed;             /* the size of the latest checkpoint */
	char *log_id;
	struct strings found; /* those of the selection's names that a sandbox has */
	struct period period;
	uint64_t first_agent_seq; /* the start record of the agent as the period began, or 0 */
	bool every;               /* no name or label narrows the period */

	/* From the records that choice_needs() was shown. */
	struct stretch stretch;
	json_t *accepted;
};

/* It may choose none. */
int choose_sandboxes(const char *state_dir, const struct selection *selection, struct choice *out,
		     struct error *err);
/* Fails with ESRCH if no sandbox was chosen on any host, or if one of the names was not found. */
int choice_check(const struct selection *selection, const struct strings *found, size_t count,
		 struct error *err);
/*
 * Takes each verified frame's first record. Returns whether the bundle needs it even if it is of no
 * chosen sandbox, and from a time when none ran.
 */
bool choice_needs(struct choice *choice, const Bailiff__Event *event);
/* Whether the segment has an approval or a withdrawal, which every bundle needs. */
bool index_has_approval(const Bailiff__SegmentIndex *index);
/* Returns a copy of a manifest's head, with the keys that are this host's own. */
json_t *choice_describe(const struct choice *choice, json_t *head);
void choice_clear(struct choice *choice);
/* Describes the selection in words. The caller frees the text. */
char *selection_describe(const struct selection *selection);
void selection_clear(struct selection *selection);
