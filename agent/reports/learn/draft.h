/* A policy that is being written: lines of YAML, by key. */
#pragma once

#include <stdio.h>

#include "base/json.h"

/* Past this many, what is held back is left out, and a comment says so. */
#define WITHHELD_LIMIT 500

/* All zeroes is an empty one. Keys are such as "files.read", and the texts are printable. */
struct draft {
	struct strings parents;
	json_t *lines;    /* key -> line -> true, or for a map's key, its value */
	json_t *withheld; /* key -> line -> the reason */
	size_t withheld_count;
	bool withheld_more;
};

/* `value` is a pattern or an address as a policy spells it, or a rule's map. It is consumed. */
void draft_add(struct draft *draft, const char *key, json_t *value);
/* Sets an entry of a map such as "env.set", unless it is set already. */
void draft_set(struct draft *draft, const char *key, const char *name, json_t *value);
/* Adds a rule as a comment, for the user to decide on. */
void draft_withhold(struct draft *draft, const char *key, const char *text, const char *reason);
/* Removes all lines of one key, but for the comments. */
void draft_drop(struct draft *draft, const char *key);

size_t draft_rules(const struct draft *draft);
void draft_print(const struct draft *draft, FILE *out);
void draft_clear(struct draft *draft);
