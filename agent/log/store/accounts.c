#include "log/store/accounts.h"

#include <search.h>
#include <string.h>

#include "base/clock.h"
#include "event/fields.h"
#include "event/totals.h"

/* Keeps an end record under RECORD_LIMIT whatever its rules are called. */
#define HITS_LIMIT (8 << 20)
#define HIT_OVERHEAD 24
#define OTHER_RULES "(other rules)"

static int compare_ids(const void *left, const void *right)
{
	return strcmp(((const struct account *)left)->id, ((const struct account *)right)->id);
}

void accounts_init(struct accounts *accounts)
{
	accounts->by_id = NULL;
	TAILQ_INIT(&accounts->all);
}

void accounts_clear(struct accounts *accounts)
{
	while (!TAILQ_EMPTY(&accounts->all))
		accounts_close(accounts, TAILQ_FIRST(&accounts->all));
}

struct account *accounts_find(const struct accounts *accounts, const char *id)
{
	struct account key = { .id = id };
	struct account **found = tfind(&key, &accounts->by_id, compare_ids);

	return found ? *found : NULL;
}

struct account *accounts_open(struct accounts *accounts, const Bailiff__Event *start)
{
	struct account *account;

	if (!start->start || !*start->sandbox_id || accounts_find(accounts, start->sandbox_id))
		return NULL;
	account = xcalloc(1, sizeof(*account));
	account->sandbox.start = event_copy(start);
	bailiff__totals__init(&account->sandbox.totals);
	account->hits = json_object();
	if (!account->sandbox.start || !account->hits)
		abort();
	account->id = account->sandbox.start->sandbox_id;
	if (!tsearch(account, &accounts->by_id, compare_ids))
		abort();
	TAILQ_INSERT_TAIL(&accounts->all, account, link);
	return account;
}

void account_reload(struct account *account, const Bailiff__Event *reload)
{
	Bailiff__Event *before = (Bailiff__Event *)account->sandbox.start, merged = *before;

	merged.start = reload->start;
	merged.policy_digest = reload->policy_digest;
	account->sandbox.start = event_copy(&merged);
	if (!account->sandbox.start)
		abort();
	account->id = account->sandbox.start->sandbox_id;
	bailiff__event__free_unpacked(before, NULL);
}

void accounts_close(struct accounts *accounts, struct account *account)
{
	tdelete(account, &accounts->by_id, compare_ids);
	TAILQ_REMOVE(&accounts->all, account, link);
	bailiff__event__free_unpacked((Bailiff__Event *)account->sandbox.start, NULL);
	json_decref(account->hits);
	free(account);
}

static void add_hits(struct account *account, const char *rule, uint64_t count)
{
	json_t *sum = json_object_get(account->hits, rule);

	if (!sum && account->hits_size + strlen(rule) > HITS_LIMIT) {
		rule = OTHER_RULES;
		sum = json_object_get(account->hits, rule);
	}
	if (!sum) {
		sum = json_integer(0);
		if (json_object_set_new_nocheck(account->hits, rule, sum) < 0)
			abort();
		account->hits_size += strlen(rule) + HIT_OVERHEAD;
	}
	count += json_integer_value(sum);
	json_integer_set(sum, (json_int_t)count);
}

bool accounts_restore(struct accounts *accounts, const Bailiff__LiveSandbox *saved)
{
	const Bailiff__Totals *totals = saved->totals;
	struct account *account;

	if (!saved->start || !totals || saved->records_digest.len != HASH_SIZE)
		return false;
	account = accounts_open(accounts, saved->start);
	if (!account)
		return false;
	account->sandbox_seq = saved->sandbox_seq;
	memcpy(account->records_digest, saved->records_digest.data, HASH_SIZE);
	account->sandbox.totals = totals_without_hits(totals);
	account->sandbox.probe_pid = saved->probe_pid;
	account->sandbox.probe_until = saved->probe_until;
	for (size_t i = 0; i < totals->n_hits; i++)
		add_hits(account, totals->hits[i]->rule, totals->hits[i]->count);
	return true;
}

static void add_probe(struct live_sandbox *sandbox, const Bailiff__Event *event)
{
	if (event_is(event, ACTION_PROBE_START)) {
		sandbox->probe_pid = event->probe->pid;
		sandbox->probe_until = event->time + PROBE_SECONDS * NS_PER_SECOND;
	} else if (event_is(event, ACTION_PROBE_END)) {
		sandbox->probe_until = event->time;
	}
}

void account_add(struct account *account, const Bailiff__Event *event,
		 const uint8_t leaf[HASH_SIZE])
{
	account->sandbox_seq = event->sandbox_seq;
	sha256_pair(account->records_digest, HASH_SIZE, leaf, HASH_SIZE, account->records_digest);
	if (event->probe)
		add_probe(&account->sandbox, event);
	if (totals_add(&account->sandbox.totals, event) && event->rule && *event->rule)
		add_hits(account, event->rule, event->count);
}

Bailiff__Totals *account_totals(const struct account *account)
{
	size_t count = json_object_size(account->hits);
	Bailiff__Totals *totals = xcalloc(
		1, sizeof(*totals) + count * (sizeof(*totals->hits) + sizeof(**totals->hits)));
	Bailiff__RuleHits *hit;
	const char *rule;
	json_t *sum;

	*totals = account->sandbox.totals;
	totals->hits = (Bailiff__RuleHits **)(totals + 1);
	hit = (Bailiff__RuleHits *)(totals->hits + count);
	json_object_foreach (account->hits, rule, sum) {
		bailiff__rule_hits__init(hit);
		hit->rule = (char *)rule;
		hit->count = json_integer_value(sum);
		totals->hits[totals->n_hits++] = hit++;
	}
	return totals;
}
