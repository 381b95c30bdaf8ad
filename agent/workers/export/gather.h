/* Reads the log on from a cursor, and encodes what an exporter is to send. */
#pragma once

#include "log/query/cursor.h"
#include "workers/export/sink.h"

#define BATCH_RECORDS 1000

/* Records that were gone from the log before the exporter came to them. */
struct hole {
	uint64_t first, count;
};

struct gatherer {
	const struct exporter_settings *settings;
	const struct sink_type *type;
	struct follower *follower;
	struct cursor ahead; /* the cursor as it will be once the batch is dealt with */
	struct batch batch;
	size_t limit;        /* of a batch's records */
	uint64_t oldest_seq; /* where the first segment that was read begins */
	uint64_t first_seq;  /* of the batch's records */
	bool substantial;    /* it holds more than checkpoints and notices about exporters */
	struct hole hole;    /* the last that the batch tells of, which ends the batch */
};

/* Goes back as far as it must where the log is no longer the one that the cursor was in. */
int gatherer_resume(struct gatherer *gatherer, const char *state_dir, const struct cursor *cursor,
		    struct error *err);
/*
 * Fills a new batch, which may be empty. Returns 0 at the end of the log, 1 before it, or -1, when
 * the batch is sound all the same.
 */
int gatherer_fill(struct gatherer *gatherer, struct error *err);
void gatherer_clear(struct gatherer *gatherer);

/* The sentence that tells of it. The caller frees it. */
char *hole_describe(struct hole hole);
