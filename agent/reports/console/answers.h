/* The API's answers. They read the disk, so a pool's threads work them out. */
#pragma once

#include "reports/console/indexer.h"
#include "reports/console/live.h"
#include "reports/index/index.h"

/* What one thread answers from. Only `index` is its own. */
struct sources {
	const struct strings *state_dirs;
	struct live *live;
	struct indexer *indexer;
	struct run_index *index;
};

struct question {
	struct strings names; /* of the path, after /api/ */
	struct strings parameters;
};

/* Returns the HTTP status, and sets `*out` to a new object whatever that is. */
typedef int answerer(const struct sources *sources, const struct question *question, json_t **out);

answerer answer_now, answer_runs, answer_groups, answer_new, answer_run;
