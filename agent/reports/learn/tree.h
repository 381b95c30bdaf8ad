/* The paths that runs needed, as a tree whose roots are "/" and the runs' variables. */
#pragma once

#include "base/map.h"
#include "reports/learn/draft.h"
#include "reports/learn/runs.h"

#define TREE_LIMIT 1000000
#define ACCESS_BIT(access) (1u << (access))

struct place {
	char *name; /* for a root, "" or "$NAME" */
	struct place *parent;
	VEC(struct place *) children;
	/* These four are sets of ACCESS_BIT(). */
	uint8_t needed, withheld;
	uint8_t guarded; /* withheld here or beneath, and denied by no parent policy */
	uint8_t granted; /* a rule on this place grants the access */
	bool directory;
	bool wide; /* shared with others, so never granted whole */
	bool in_workdir;
	bool made, removed; /* a run created it, and a run removed it */
	bool numbered;      /* a thread or a descriptor, under /proc/self */
	bool digests_differ;
	uint8_t *digest; /* of the program, or NULL */
};

/* All zeroes is an empty tree. */
struct tree {
	VEC(struct place *) places;
	struct place top; /* the roots are its children */
	struct map index; /* owns the places, each under its parent's address and its name */
};

/*
 * Finds or adds the place of a path. Unless `exact`, a directory that a run made stands for all
 * that is beneath it. `*length` is how much of the path the place stands for. NULL past TREE_LIMIT.
 */
struct place *tree_place(struct tree *tree, const struct run *run, const char *path, bool exact,
			 size_t *length);
void tree_clear(struct tree *tree);

/* Returns the place's path as a policy would write it. The caller frees it. */
char *place_text(const struct place *place);
/* Returns just the last component of the place's path, as a pattern. The caller frees it. */
char *place_pattern(const struct place *place);

struct folding {
	unsigned reads; /* how many entries must be read before their directory is granted */
	bool with_digests;
};

/* Replaces the draft's grants of paths with those that the tree needs. */
void tree_fold(struct tree *tree, const struct folding *folding, struct draft *draft);
/* The key that grants the access, such as "files.read". */
const char *access_key(enum access access);
