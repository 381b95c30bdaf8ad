/*
 * Finds where the writer left off. Bytes that cannot be read are set aside in a file whose name
 * ends in UNRECORDED until the log tells of it, so that no crash can keep the matter quiet.
 */
#pragma once

#include "audit/ledger.h"

#define UNRECORDED ".unrecorded"

struct log_end {
	uint64_t segment; /* the one to write next */
	/* Both 0 if that segment has yet to be made. */
	uint64_t header_size, size;
	bool uncompressed; /* an earlier segment is still plain */
};

/* Fills a new ledger from the last segment that has a sound header, if there is one. */
int log_recover(const struct log_dir *dir, struct ledger *ledger, struct log_end *end,
		struct error *err);
