#include "daemon/probes.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/text.h"
#include "daemon/log_worker.h"
#include "daemon/saved.h"
#include "event/fields.h"
#include "event/totals.h"

/* Past this many, the one that was used longest ago is forgotten, and so probed again. */
#define TEMPLATE_LIMIT 1024

struct template_key {
	uint8_t digest[DIGEST_SIZE];
	/* Files' modes decide some trials, so one user's probe says little about another. */
	uint32_t uid, gid;
};

struct template_probe {
	Bailiff__SharedProbe *passed; /* or NULL */
	struct log_position stated;   /* of the start that its latest summary follows */
	uint64_t prober;              /* the cgroup of the last sandbox that was told to probe */
	bool failed;                  /* the last one did, so the next is not worth waiting for */
	/*
	 * It had no place for a fixture, which may be due to its variables. So it is shared only
	 * with the very same policy.
	 */
	bool partial;
	uint8_t policy[DIGEST_SIZE];
};

static void digest_policy(const Bailiff__SandboxStart *start, uint8_t out[DIGEST_SIZE])
{
	sha256_pair(start->policy.data, start->policy.len, "", 0, out);
}

static bool serves(const struct template_probe *known, const Bailiff__SandboxStart *start)
{
	uint8_t policy[DIGEST_SIZE];

	if (!known || !known->passed || !known->partial)
		return known && known->passed;
	digest_policy(start, policy);
	return memcmp(policy, known->policy, DIGEST_SIZE) == 0;
}

static struct template_key key_of(const Bailiff__SandboxStart *start)
{
	struct template_key key = { .uid = start->uid, .gid = start->gid };

	if (start->template_digest.len == DIGEST_SIZE)
		memcpy(key.digest, start->template_digest.data, DIGEST_SIZE);
	return key;
}

static struct template_probe *find(const struct registry *registry,
				   const Bailiff__SandboxStart *start)
{
	struct template_key key = key_of(start);

	return map_find(&registry->probes, &key, sizeof(key));
}

static void forget(struct registry *registry, struct template_probe *known)
{
	message_free_auto(&known->passed);
	map_remove(&registry->probes, known);
}

void probes_forget(struct registry *registry)
{
	while (map_count(&registry->probes))
		forget(registry, map_first(&registry->probes));
}

bool probes_under_way(const struct registry *registry, const Bailiff__StartRequest *request)
{
	const struct template_probe *known = request->probing == BAILIFF__PROBING__IF_DUE
						     ? find(registry, request->record)
						     : NULL;
	const struct entry *prober = known && !known->failed && !serves(known, request->record)
					     ? registry_find_cgroup(registry, known->prober)
					     : NULL;

	return prober && prober->probing && !prober->cause;
}

bool probes_plan(struct registry *registry, Bailiff__StartRequest *request)
{
	const struct template_probe *known = find(registry, request->record);

	if (request->probing != BAILIFF__PROBING__IF_DUE || !serves(known, request->record))
		return request->probing != BAILIFF__PROBING__NEVER;
	request->record->probed_in = xstrdup(known->passed->sandbox_id);
	return false;
}

/* Each segment that has such a start gets a summary, so that retention drops the two together. */
static void restate(struct registry *registry, struct template_probe *known,
		    struct log_position position)
{
	Bailiff__Event record = agent_record(ACTION_PROBE_SUMMARY, known->passed->sandbox, 0, "");
	struct log_position before = TAKE_AS(known->stated, position);
	struct error err;

	if (position.segment == before.segment && position.offset > before.offset)
		return;
	record.shared_probe = known->passed;
	if (log_worker_append(registry, &(Bailiff__Event *){ &record }, 1, false, &err) < 0)
		known->stated = before;
}

void probes_begin(struct entry *entry, bool due, struct log_position position)
{
	struct registry *registry = entry->registry;
	const Bailiff__SandboxStart *start = entry->start->start;
	struct template_key key = key_of(start);
	struct template_probe *known;

	if (!due && !*start->probed_in)
		return;
	known = map_add(&registry->probes, &key, sizeof(key), sizeof(*known));
	map_move_to_end(&registry->probes, known);
	if (map_count(&registry->probes) > TEMPLATE_LIMIT)
		forget(registry, map_first(&registry->probes));
	entry->probing = entry->probed = due;
	if (due)
		known->prober = entry->cgroup;
	else if (known->passed)
		restate(registry, known, position);
}

static size_t count_passes(const Bailiff__SharedProbe *probe)
{
	size_t count = 0;

	for (size_t i = 0; probe && i < probe->n_results; i++)
		count += is(probe->results[i]->outcome, "passed");
	return count;
}

static bool lacks_fixture(const Bailiff__SharedProbe *probe)
{
	for (size_t i = 0; i < probe->n_results; i++)
		if (is(probe->results[i]->outcome, "skipped") &&
		    (is(probe->results[i]->area, "file") || is(probe->results[i]->area, "exec")))
			return true;
	return false;
}

static void share(const struct entry *entry, struct template_probe *known,
		  Bailiff__SharedProbe *shared)
{
	const Bailiff__SandboxStart *start = entry->start->start;
	uint8_t policy[DIGEST_SIZE];

	if (known->passed && count_passes(shared) <= count_passes(known->passed)) {
		/* Other variables did no better, so it is the template that leaves no room. */
		digest_policy(start, policy);
		known->partial &= memcmp(policy, known->policy, DIGEST_SIZE) == 0;
		return;
	}
	shared->sandbox = entry->name;
	shared->sandbox_id = (char *)entry->id;
	shared->template_digest = start->template_digest;
	shared->time = time_now_ns();
	message_free_auto(&known->passed);
	*known = (struct template_probe){ .passed = message_copy(&shared->base),
					  .partial = lacks_fixture(shared) };
	digest_policy(start, known->policy);
}

static void raise_alarm(const struct entry *entry, const char *trial)
{
	struct error err;
	AUTO_FREE char *detail = xasprintf(
		"the sandbox failed the trial %s of its probe, so its boundary is in doubt", trial);

	warn("%s: %s", entry->name, detail);
	log_worker_note(entry->registry, ACTION_AGENT_PROBE_FAILED, entry->name, detail);
	/* Its later commands are told, by the next agent too. */
	if (saved_update(entry, &err) < 0)
		warn("%s", err.text);
}

void probes_take(struct entry *entry, const Bailiff__ProbeRequest *request)
{
	struct template_probe *known = find(entry->registry, entry->start->start);
	AUTO_FREE Bailiff__Probe **results = xcalloc(request->n_records + 1, sizeof(*results));
	Bailiff__SharedProbe shared = BAILIFF__SHARED_PROBE__INIT;
	const char *failed = NULL;
	bool whole = true, first;

	for (size_t i = 0; i < request->n_records; i++) {
		if (!event_is(request->records[i], ACTION_PROBE_RESULT))
			return;
		results[i] = request->records[i]->probe;
		whole &= !is(results[i]->trial, TRIAL_UNFINISHED);
		if (!probe_failed(results[i]))
			continue;
		failed = failed ?: results[i]->trial;
		entry->failed_trials++;
		entry->breached |= probe_breached(results[i]);
	}
	/* A live workload could have its way with a probe, so only one before it is shared. */
	first = request->before_start && TAKE_AS(entry->probing, false);
	shared.results = results;
	shared.n_results = request->n_records;
	if (known && failed) {
		message_free_auto(&known->passed);
		*known = (struct template_probe){ .failed = true };
	} else if (known && first && whole) {
		share(entry, known, &shared);
	}
	if (failed)
		raise_alarm(entry, failed);
}
