#include "daemon/probes.h"

#include "base/clock.h"
#include "base/text.h"
#include "daemon/log_worker.h"
#include "event/fields.h"

/* Past this many, the one that was used longest ago is forgotten, and so probed again. */
#define TEMPLATE_LIMIT 1024

struct template_key {
	uint8_t digest[DIGEST_SIZE];
	/* Files' modes refuse much to another user, so its probe says less about root. */
	bool root;
};

struct template_probe {
	Bailiff__SharedProbe *passed; /* or NULL */
	struct log_position stated;   /* of the start that its latest summary follows */
	uint64_t prober;              /* the cgroup of the last sandbox that was told to probe */
	bool failed;                  /* the last one did, so the next is not worth waiting for */
};

static struct template_key key_of(const Bailiff__SandboxStart *start)
{
	struct template_key key = { .root = !start->uid };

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
	const struct entry *prober = known && !known->passed && !known->failed
					     ? registry_find_cgroup(registry, known->prober)
					     : NULL;

	return prober && prober->probing && !prober->cause;
}

bool probes_plan(struct registry *registry, Bailiff__StartRequest *request)
{
	const struct template_probe *known = find(registry, request->record);

	if (request->probing != BAILIFF__PROBING__IF_DUE || !known || !known->passed)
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
	entry->probing = due;
	if (due)
		known->prober = entry->cgroup;
	else if (known->passed)
		restate(registry, known, position);
}

void probes_take(struct entry *entry, const Bailiff__ProbeRequest *request)
{
	struct template_probe *known = find(entry->registry, entry->start->start);
	AUTO_FREE Bailiff__Probe **results = xcalloc(request->n_records + 1, sizeof(*results));
	Bailiff__SharedProbe shared = BAILIFF__SHARED_PROBE__INIT;
	bool failed = false, first;

	for (size_t i = 0; i < request->n_records; i++) {
		if (!event_is(request->records[i], ACTION_PROBE_RESULT))
			return;
		results[i] = request->records[i]->probe;
		failed |= is(results[i]->outcome, "failed");
	}
	/* A live workload could have its way with a probe, so only one before it is shared. */
	first = request->before_start && TAKE_AS(entry->probing, false);
	if (known && failed) {
		message_free_auto(&known->passed);
		*known = (struct template_probe){ .failed = true };
	} else if (known && first && request->n_records && !known->passed) {
		shared.sandbox = entry->name;
		shared.sandbox_id = entry->id;
		shared.template_digest = entry->start->start->template_digest;
		shared.time = time_now_ns();
		shared.results = results;
		shared.n_results = request->n_records;
		*known = (struct template_probe){ .passed = message_copy(&shared.base) };
	}
}
