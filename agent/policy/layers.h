/* The files that make up a policy: the one that was named, and all that it extends. */
#pragma once

#include "base/file.h"
#include "policy/document.h"

#define POLICY_DIR SETTINGS_DIR "/policies"
/* Stands for a directory in the origins of shipped policies. */
#define SHIPPED_DIR "<shipped>"

struct layer {
	const char *file;
	struct document *document; /* a map of known keys, with a version that we read */
};

/* In the order in which they apply: parents first, and the named policy last. */
struct layers {
	struct layer *items;
	size_t count, capacity;
};

/*
 * Reads the policy `name`, or if `text` is not NULL takes that for it. Adds to the `files` and
 * `notes` of `policy`. Clear `out` after a failure too.
 */
int layers_read(const char *name, const void *text, size_t size, struct policy *policy,
		struct layers *out, struct error *err);
void layers_clear(struct layers *layers);
