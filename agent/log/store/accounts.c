#include "log/store/accounts.h"

#include <string.h>

#include "base/clock.h"
#include "bpf/include/tools.h"
#include "event/fields.h"
#include "event/totals.h"

/* Caps the size of the per-rule counts, so that an end record stays under RECORD_LIMIT. */
#define HITS_LIMIT (8 << 20)
#define HIT_OVERHEAD 24
#define OTHER_RULES "(other rules)"

void accounts_clear(struct map *accounts)
{
	while (map_count(accounts))
		accounts_close(accounts, map_first(accounts));
}

struct account *accounts_find(const struct map *accounts, const char *id)
{
	return map_find_text(accounts, id);
}

struct account *accounts_open(struct map *accounts, const Bailiff__Event *start)
{
	struct account *account;

	if (!start->start || !*start->sandbox_id || accounts_find(accounts, start->sandbox_id))
		return NULL;
	account = map_add_text(accounts, start->sandbox_id, sizeof(*account));
	account->sandbox.start = event_copy(start);
	bailiff__totals__init(&account->sandbox.totals);
	if (!account->sandbox.start)
		abort();
	return account;
}

static void replace_start(struct account *account, Bailiff__SandboxStart *start,
			  ProtobufCBinaryData policy_digest)
{
	Bailiff__Event *before = (Bailiff__Event *)account->sandbox.start, merged = *before;

	merged.start = start;
	merged.policy_digest = policy_digest;
	account->sandbox.start = event_copy(&merged);
	if (!account->sandbox.start)
		abort();
	bailiff__event__free_unpacked(before, NULL);
}

void account_reload(struct account *account, const Bailiff__Event *reload)
{
	replace_start(account, reload->start, reload->policy_digest);
}

/* Its place is taken already if the log has a reload that never came into force. */
static void add_tool(struct account *account, Bailiff__RecordedTool *tool)
{
	Bailiff__SandboxStart start = *account->sandbox.start->start;
	AUTO_FREE Bailiff__RecordedTool **tools = xcalloc(start.n_tools + 1, sizeof(*tools));

	if (tool->place > start.n_tools || tool->place >= TOOL_LIMIT)
		return;
	for (size_t i = 0; i < start.n_tools; i++)
		tools[i] = start.tools[i];
	tools[tool->place] = tool;
	start.tools = tools;
	start.n_tools += tool->place == start.n_tools;
	replace_start(account, &start, account->sandbox.start->policy_digest);
}

void accounts_close(struct map *accounts, struct account *account)
{
	bailiff__event__free_unpacked((Bailiff__Event *)account->sandbox.start, NULL);
	map_clear(&account->hits);
	map_remove(accounts, account);
}

static uint64_t *hits_of(struct account *account, const char *rule)
{
	uint64_t *sum = map_find_text(&account->hits, rule);

	if (!sum) {
		if (account->hits_size + strlen(rule) > HITS_LIMIT)
			rule = OTHER_RULES;
		if (!map_find_text(&account->hits, rule))
			account->hits_size += strlen(rule) + HIT_OVERHEAD;
		sum = map_add_text(&account->hits, rule, sizeof(*sum));
	}
	return sum;
}

bool accounts_restore(struct map *accounts, const Bailiff__LiveSandbox *saved)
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
		*hits_of(account, totals->hits[i]->rule) += totals->hits[i]->count;
	return true;
}

static void add_probe(struct live_sandbox *sandbox, const Bailiff__Event *event)
{
	if (event_is(event, ACTION_PROBE_START)) {
		sandbox->probe_pid = event->probe->pid;
		sandbox->probe_over = false;
		sandbox->probe_until = event->time + PROBE_SECONDS * NS_PER_SECOND;
	} else if (event_is(event, ACTION_PROBE_END)) {
		sandbox->probe_until = event->time;
	}
}

uint64_t *account_hits(struct account *account, const Bailiff__Event *decision)
{
	AUTO_FREE char *tools_rule = NULL;

	if (!decision->rule || !*decision->rule)
		return NULL;
	tools_rule = event_tools_rule(decision);
	return hits_of(account, tools_rule ?: decision->rule);
}

void account_count(struct account *account, const Bailiff__Event *event, uint64_t records)
{
	Bailiff__Event all = *event;
	uint64_t *hits;

	all.count *= records;
	if (totals_add(&account->sandbox.totals, &all) && (hits = account_hits(account, event)))
		*hits += all.count;
}

void account_add_leaf(struct account *account, uint64_t sandbox_seq, const uint8_t leaf[HASH_SIZE])
{
	account->sandbox_seq = sandbox_seq;
	sha256_pair(account->records_digest, HASH_SIZE, leaf, HASH_SIZE, account->records_digest);
}

void account_add(struct account *account, const Bailiff__Event *event,
		 const uint8_t leaf[HASH_SIZE])
{
	account_add_leaf(account, event->sandbox_seq, leaf);
	account->sandbox.probe_over |= event->time > account->sandbox.probe_until;
	if (event->probe)
		add_probe(&account->sandbox, event);
	account_count(account, event, 1);
	/* Last, since the record's name may point into the start record that this frees. */
	if (event->added_tool)
		add_tool(account, event->added_tool);
}

Bailiff__Totals *account_totals(const struct account *account)
{
	size_t count = map_count(&account->hits);
	Bailiff__Totals *totals = xcalloc(
		1, sizeof(*totals) + count * (sizeof(*totals->hits) + sizeof(**totals->hits)));
	Bailiff__RuleHits *hit;
	const uint64_t *sum;

	*totals = account->sandbox.totals;
	totals->hits = (Bailiff__RuleHits **)(totals + 1);
	hit = (Bailiff__RuleHits *)(totals->hits + count);
	MAP_EACH (sum, &account->hits) {
		bailiff__rule_hits__init(hit);
		hit->rule = (char *)map_key(sum);
		hit->count = *sum;
		totals->hits[totals->n_hits++] = hit++;
	}
	return totals;
}
