/* The running account of each sandbox that has started and not ended. */
#pragma once

#include <stdbool.h>

#include "base/map.h"
#include "event.pb-c.h"
#include "log/seal/merkle.h"

/* How long a probe lasts at most, should its end never be recorded. */
#define PROBE_SECONDS 60

/* What the log knows of a sandbox that has not ended. Valid until its end record is appended. */
struct live_sandbox {
	const Bailiff__Event *start;
	Bailiff__Totals totals; /* without the hits */
	uint32_t probe_pid;
	uint64_t probe_until;
	/* Of its decisions, before compression: what this writer has met and not dropped. */
	uint64_t allowed_bytes, denied_bytes;
};

struct account {
	struct live_sandbox sandbox; /* first, so that the writer's callers can hand it back */
	uint64_t sandbox_seq;
	uint8_t records_digest[HASH_SIZE];
	struct map hits; /* from rule to uint64_t */
	size_t hits_size;
};

/* `accounts` is a map from id to account, in order of start. */
void accounts_clear(struct map *accounts);
struct account *accounts_find(const struct map *accounts, const char *id);
/* Opens an account from a copy of a start record. NULL if that is none, or the id is taken. */
struct account *accounts_open(struct map *accounts, const Bailiff__Event *start);
void accounts_close(struct map *accounts, struct account *account);
/* Takes the policy of a reload record. The account keeps the time and number of its start. */
void account_reload(struct account *account, const Bailiff__Event *reload);
/* Opens one from a segment's header. Returns false if the entry makes no sense. */
bool accounts_restore(struct map *accounts, const Bailiff__LiveSandbox *saved);

void account_add(struct account *account, const Bailiff__Event *event,
		 const uint8_t leaf[HASH_SIZE]);
/* One block to free(). It points into the account, and is valid until that changes. */
Bailiff__Totals *account_totals(const struct account *account);
