/* The files that a workload changed, as they stand after its last process has gone. */
#pragma once

#include "policy/compile/tables.h"
#include "run/digests.h"
#include "run/inventory.h"

struct changes_source {
	json_t *touched; /* the `touched` paths of the run's summary */
	const struct inventory *before;
	uint64_t began_ns;
	const struct policy *policy;
	const struct tables *tables;
	const struct view *view;
};

struct changes {
	/* Sorted arrays of objects. `maybe` has the files whose timestamps cannot settle it. */
	json_t *sure, *maybe;
	bool cut;
	struct digests digests;
};

/* It follows no symlink, and reads nothing that the policy would not let the workload read. */
void changes_find(const struct changes_source *source, struct changes *out);
void changes_clear(struct changes *changes);
