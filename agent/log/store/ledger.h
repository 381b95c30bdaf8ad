/*
 * The state that results from the records so far: the Merkle tree and the live sandboxes. Each
 * segment's header stores a copy, so that reading can start at any segment.
 */
#pragma once

#include "log/store/accounts.h"
#include "log/store/index.h"
#include "log/store/segment.h"
#include "log/store/shares.h"

struct ledger {
	char *log_id; /* NULL until it is restored or made */
	struct merkle tree;
	struct map accounts;
	struct segment_index index; /* of the segment that is open */
	struct shares shares;       /* of the open segment; kept only if `writing` */
	bool writing;
	uint8_t leaf[HASH_SIZE]; /* of the last record that was added */
};

/* Call ledger_clear() even if this fails. */
int ledger_init(struct ledger *ledger, struct error *err);
void ledger_clear(struct ledger *ledger);

/* Updates the state with a record. `bytes` is its stored form. */
void ledger_add(struct ledger *ledger, const Bailiff__Event *event, const void *bytes, size_t size);
/* Whether the trees and the accounts are the same. */
bool ledger_equal(const struct ledger *one, const struct ledger *other);

/* Writes the start of segment `number`: the magic and the header. Returns -1 with errno set. */
int ledger_save(const struct ledger *ledger, uint64_t number, const char *previous_log_id, int fd);
/* Fills a cleared state from the header of a segment that was just opened. */
int ledger_restore(struct ledger *ledger, struct segment *segment, struct error *err);
