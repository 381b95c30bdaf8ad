/*
 * Finds where the writer left off. Bytes that cannot be read are set aside in a file whose name
 * ends in UNRECORDED until the log tells of it, so that no crash can keep the matter quiet.
 * Damage that good records follow is left in place, for readers to report and pass over.
 */
#pragma once

#include "log/seal/checkpoint.h"
#include "log/store/ledger.h"

#define UNRECORDED ".unrecorded"
#define TORN "torn"
#define DAMAGED "damaged"

struct log_end {
	uint64_t segment; /* the one to write next */
	/* Both 0 if that segment has yet to be made. */
	uint64_t header_size, size;
	uint64_t first_time; /* of its first record, or 0 */
	uint64_t sealed;     /* records that a checkpoint covers */
	uint64_t unreadable; /* records that are lost in damage which later ones follow */
	bool damaged;        /* there is such damage, and it stays where it is */
	bool altered;        /* a checkpoint does not match them */
	bool marked;         /* its writer kept a mark */
	bool uncompressed;   /* an earlier segment is still plain */
};

/* Fills a new ledger from the last segment that has a sound header, if there is one. */
int log_recover(const struct log_dir *dir, const struct checkpoint *latest, struct ledger *ledger,
		struct log_end *end, struct error *err);
