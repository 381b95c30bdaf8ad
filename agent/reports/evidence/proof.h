/*
 * A bundle's records: a log of one segment, in which each run of records that is left out is
 * replaced by the roots of its subtrees. Together they give the root that the checkpoint signs.
 */
#pragma once

#include "log/query/verify.h"
#include "reports/evidence/choose.h"
#include "reports/evidence/sums.h"

#define RECORDS_FILE "log/0000000001.log"

/*
 * Verifies the log and writes RECORDS_FILE. `check` has its `keys` and `kept` set, and gets the
 * checkpoint. The choice's listings get what the manifest is to say.
 */
int proof_write(const char *state_dir, struct choice *choice, struct log_check *check,
		struct output *output, struct error *err);

struct proof_reading {
	const char *bundle;
	const struct checkpoint *checkpoint;
	struct map *sandboxes; /* the manifest's */
	struct kept_checkpoints *kept;
	/* Nothing that it is given is proven until proof_read() has returned 0. */
	void (*on_record)(void *context, const Bailiff__Event *event);
	void *context;
};

/* The code is EBADMSG unless the records are signed ones, with none of those sandboxes' missing. */
int proof_read(const struct proof_reading *reading, struct error *err);
