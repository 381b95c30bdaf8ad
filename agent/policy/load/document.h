/* One YAML document as a tree whose nodes know where they were written. */
#pragma once

#include "policy/policy.h"

/* How a message quotes a value, which may be megabytes long. */
#define QUOTED "\"%.200s\""

/* Twice the size limit of a file, so that only the expansion of aliases can pass it. */
#define WEIGHT_LIMIT (2 * (size_t)POLICY_SIZE_LIMIT)
#define WEIGHT_MESSAGE "aliases expand to far more than the limit of 4 MiB"

enum node_type {
	NODE_NULL,
	NODE_SCALAR,
	NODE_LIST,
	NODE_MAP,
};

struct node {
	enum node_type type;
	struct origin origin;
	char *text;  /* valid UTF-8; empty for a list or a map */
	bool quoted; /* a scalar in quotes or in a block */
	/* A map's keys, which are distinct scalars, alternate with their values. */
	VEC(const struct node *) children;
	size_t weight; /* about the bytes that it would take with its aliases written out */
};

struct document {
	const struct node *root; /* NODE_NULL if the file is empty, or all comments */
	VEC(struct node *) nodes;
};

/* `file` must outlive the document. */
int document_parse(const char *file, const void *bytes, size_t size, struct document **out,
		   struct error *err);
void document_free(struct document *document);
DEFINE_AUTO(struct document, document_free)

/* In what follows, `node` may be NULL for a key that is absent, and `where` names it in errors. */

/* The value of `key`, or NULL. */
const struct node *node_get(const struct node *node, const char *key);
/*
 * These treat any node as a list: an absent or empty value has no items, and a lone value has one.
 * YAML's null `~` counts as an item, to be refused later, since it may have meant a home directory.
 */
size_t node_count(const struct node *node);
const struct node *node_item(const struct node *node, size_t index);

int node_expect_scalar(const struct node *node, const char *where, struct error *err);
/* Requires a map or nothing. If `keys` (ended by NULL) is given, other keys are refused. */
int node_expect_map(const struct node *node, const char *where, const char *const *keys,
		    struct error *err);
/* The index of a scalar among `choices`, which end with NULL, in any case. */
int node_choose(const struct node *node, const char *where, const char *const *choices,
		struct error *err);
