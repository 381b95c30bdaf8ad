/* Finds the sandboxes that a bundle is to be of. */
#pragma once

#include <stdint.h>

#include "base/map.h"

/* A sandbox must meet all of it: one of the names, every label, and the period. */
struct selection {
	struct strings names;  /* or ids; a name means the newest */
	struct strings labels; /* NAME=VALUE */
	uint64_t since, until; /* it was alive at some time between them; 0 for no limit */
};

struct choice {
	struct map sandboxes;  /* of listings, all zeroes */
	size_t count;          /* of those whose start is signed */
	uint64_t from_segment; /* 0 for the oldest */
	uint64_t agent_seq;    /* the start of the agent that the first of them began under */
	uint64_t sealed;       /* the size of the latest checkpoint */
	char *log_id;
};

/* The code is ESRCH if there is none, or none by one of the names. */
int choose_sandboxes(const char *state_dir, const struct selection *selection, struct choice *out,
		     struct error *err);
void choice_clear(struct choice *choice);
/* In words. The caller frees it. */
char *selection_describe(const struct selection *selection);
void selection_clear(struct selection *selection);
