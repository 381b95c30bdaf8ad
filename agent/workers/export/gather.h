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
	size_t limit;        /* the most records in a batch */
	uint64_t oldest_seq; /* where the first segment that was read begins */
	uint64_t first_seq;  /* of the batch's first record */
	bool substantial;    /* the batch has more than checkpoints and export notices */
	struct hole hole;    /* missing records, which end the batch; or zeroes */
};

/* Positions the gatherer at the cursor, or earlier if the log has changed or been replaced. */
int gatherer_resume(struct gatherer *gatherer, const char *state_dir, const struct cursor *cursor,
		    struct error *err);
/*
 * Fills a new batch, which may be empty. Returns 0 at the end of the log, 1 before it, or -1 on an
 * error, in which case the batch is still valid.
 */
int gatherer_fill(struct gatherer *gatherer, struct error *err);
/* As gatherer_fill(), but adds to a webhook's message. */
int gatherer_extend(struct gatherer *gatherer, struct error *err);
bool gatherer_is_full(const struct gatherer *gatherer);
void gatherer_clear(struct gatherer *gatherer);

/* Describes the missing records in a sentence. The caller frees it. */
char *hole_describe(struct hole hole);
