/*
 * One log, and how far the index has read it. The index says how far, since another process may be
 * updating it too. If what was read has changed in any way but by retention, the index is
 * condemned.
 */
#pragma once

#include "log/query/reader.h"
#include "reports/index/database.h"

/* So many frames of a segment, where a batch counts once for each of its records. */
struct bookmark {
	uint64_t segment, frames, fingerprint;
};

/* Set `id` and `state_dir`, and the rest to zero. */
struct index_source {
	uint64_t id;
	char *state_dir;
	struct log_reader *reader; /* NULL, or at `mark` */
	struct bookmark mark;
	uint64_t check_due_ms;
	uint64_t signed_records;  /* by the state directory's checkpoint, at the last check */
	uint64_t open_stamp;      /* of the bookmark's segment, at the last check */
	struct segment_span span; /* at the last check */
};

/* Reads on for about so long, in the caller's transaction. Returns whether there is more. */
bool index_source_read(struct index_source *source, struct db *db, uint64_t milliseconds);
/* Makes the next read start from what the index says, and check it. */
void index_source_rest(struct index_source *source);
