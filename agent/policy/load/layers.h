/* The files that make up a policy: the one that was named, and all that it extends. */
#pragma once

#include "base/file.h"
#include "policy/load/document.h"
#include "policy/request.h"

#define POLICY_DIR SETTINGS_DIR "/policies"

struct policy_layer {
	const char *file;
	struct document *document; /* a map of known keys, with a version that we read */
	VEC(size_t) parents;       /* the indexes of the layers that it extends */
};

/* In the order in which they apply: parents first, and the named policy last. */
struct layers {
	struct policy_layer *items;
	size_t count, capacity;
};

/*
 * Reads the request's policies and their parents. `text`, unless NULL, is the content of the first.
 * Adds to the `files`, `named` and `notes` of `policy`. Clear `out` even after a failure.
 */
int layers_read(const struct policy_request *request, const void *text, size_t size,
		struct policy *policy, struct layers *out, struct error *err);
void layers_clear(struct layers *layers);
