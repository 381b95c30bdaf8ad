/* The running account of each sandbox that has started and not ended. */
#pragma once

#include <stdbool.h>

#include "base/map.h"
#include "event.pb-c.h"
#include "log/seal/merkle.h"

/* The longest that a probe lasts, in case its end is never recorded. */
#define PROBE_SECONDS 60

/* What the log knows of a sandbox that has not ended. Valid until its end record is appended. */
struct live_sandbox {
	const Bailiff__Event *start;
	Bailiff__Totals totals; /* without the hits */
	uint32_t probe_pid;
	uint64_t probe_until;
	/* A later record has been seen, so no setting of the clock reopens that time. */
	bool probe_over;
	/* The uncompressed size of the decisions that this writer has seen and not yet dropped. */
	uint64_t allowed_bytes, denied_bytes;
};

struct account {
	/* First, so that a pointer to it is also a pointer to the account. */
	struct live_sandbox sandbox;
	uint64_t sandbox_seq;
	uint8_t records_digest[HASH_SIZE];
	struct map hits; /* from rule to uint64_t */
	size_t hits_size;
	struct batch_draft *draft; /* the writer's; `totals` and `hits` count its records already */
};

/* `accounts` is a map from id to account, in order of start. */
void accounts_clear(struct map *accounts);
struct account *accounts_find(const struct map *accounts, const char *id);
/* Opens an account with a copy of `start`. NULL if that is no start record or the id is taken. */
struct account *accounts_open(struct map *accounts, const Bailiff__Event *start);
void accounts_close(struct map *accounts, struct account *account);
/* Switches to the policy of a reload record. The start's time and seq stay the same. */
void account_reload(struct account *account, const Bailiff__Event *reload);
/* Opens an account from a segment's header. Returns false if the entry is invalid. */
bool accounts_restore(struct map *accounts, const Bailiff__LiveSandbox *saved);

void account_add(struct account *account, const Bailiff__Event *event,
		 const uint8_t leaf[HASH_SIZE]);
/* The count of the operations that a decision's rule has decided, or NULL if it names no rule. */
uint64_t *account_hits(struct account *account, const Bailiff__Event *decision);
/* Adds to the totals and hits for `records` like this one. */
void account_count(struct account *account, const Bailiff__Event *event, uint64_t records);
/* Adds the stored form of the records up to `sandbox_seq`. */
void account_add_leaf(struct account *account, uint64_t sandbox_seq, const uint8_t leaf[HASH_SIZE]);
/* Returns one block to free(). It points into the account, so use it before that changes. */
Bailiff__Totals *account_totals(const struct account *account);
