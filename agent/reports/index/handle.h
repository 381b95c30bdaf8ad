/* What the files that answer queries need of a handle. */
#pragma once

#include "reports/index/database.h"
#include "reports/index/index.h"

/* Begins to read, and returns the database. */
struct db *answer_begin(struct run_index *index);
/* Takes the answer, which may be NULL, and adds the logs' problems to it. */
int answer_finish(struct run_index *index, json_t *answer, json_t **out, struct error *err);
