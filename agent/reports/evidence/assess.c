#include "reports/evidence/assess.h"

#include <sys/param.h>

#include "base/file.h"
#include "base/text.h"
#include "event/started.h"
#include "reports/evidence/csv.h"
#include "reports/evidence/period.h"

#define ROWS_SHOWN 100
#define GRANTS_SHOWN 1000
#define SANDBOXES_SHOWN 25

static void size_tables(struct table *tables, int version)
{
	for (int kind = 0; kind < TABLE_COUNT; kind++) {
		struct table *table = &tables[kind];

		table->shown = kind == TABLE_GRANTS        ? GRANTS_SHOWN
			       : kind == TABLE_ACCEPTANCES ? BUNDLE_SANDBOX_LIMIT
							   : ROWS_SHOWN;
		table->limit = table->shown;
		table->ranked = version > 1;
	}
	if (version == 1)
		return;
	tables[TABLE_SANDBOXES].shown = tables[TABLE_SANDBOXES].limit = SANDBOXES_SHOWN;
	/* Which denials are rare, and which grants unused, is known only at the end. */
	tables[TABLE_DENIALS].limit *= 20;
	tables[TABLE_DENIALS].rarest_first = true;
	tables[TABLE_GRANTS].limit *= 5;
}

int assessment_begin(struct assessment *assessment, const struct manifest *manifest,
		     struct output *output, struct error *err)
{
	*assessment = (struct assessment){
		.manifest = manifest,
		.output = output,
		.headless = json_object(),
		.policies = json_object(),
		.accepted = json_object(),
	};
	size_tables(assessment->tables, manifest->version);
	if (mapping_get(manifest->version, &assessment->mapping, err) < 0)
		return -1;
	assessment->events = output_open(output, EVENTS_FILE);
	csv_event_header(assessment->events, manifest->version > 1);
	conclude_begin(assessment);
	return 0;
}

void assessment_begin_host(struct assessment *assessment, const struct host_part *part)
{
	unsigned number = *part->folder ? assessment->hosts.count + 1 : 0;

	VEC_PUSH(&assessment->hosts, (struct host_summary){ .part = part, .number = number });
	assessment->host = &assessment->hosts.items[assessment->hosts.count - 1];
	for (int kind = 0; kind < TABLE_COUNT; kind++)
		assessment->tables[kind].host = number;
	json_object_clear(assessment->headless);
	json_object_clear(assessment->accepted);
	map_clear(&assessment->approved);
	map_clear(&assessment->probes);
	map_clear(&assessment->paths);
	assessment->writers.count = 0;
	free(assessment->agent.name);
	free(assessment->agent.digest);
	assessment->agent = (struct running_agent){ 0 };
}

void note_facts(struct open_sandbox *sandbox, fact_set facts, uint64_t seq)
{
	for (fact_set fresh = facts & ~sandbox->facts; fresh; fresh &= fresh - 1)
		sandbox->where[first_fact(fresh)] = seq;
	sandbox->facts |= facts;
}

void note_finding(struct open_sandbox *sandbox, enum fact fact, const char *kind, const char *what,
		  uint64_t seq)
{
	note_facts(sandbox, FACT_BIT(fact), seq);
	findings_add(&sandbox->findings, fact, kind, what, seq);
}

static void forget(struct assessment *assessment, struct open_sandbox *sandbox)
{
	char *texts[] = { sandbox->id,       sandbox->name,     sandbox->policy,
			  sandbox->digest,   sandbox->mode,     sandbox->origin,
			  sandbox->user,     sandbox->labels,   sandbox->namespaces,
			  sandbox->command,  sandbox->template, sandbox->like,
			  sandbox->who,      sandbox->starter,  sandbox->workdir,
			  sandbox->probed_in };

	for (size_t i = 0; i < COUNT(texts); i++)
		free(texts[i]);
	json_decref(sandbox->digests);
	json_decref(sandbox->unused);
	strings_clear(&sandbox->kept);
	map_clear(&sandbox->denied);
	findings_clear(&sandbox->findings);
	map_remove(&assessment->open, sandbox);
}

static struct open_sandbox *find(struct assessment *assessment, const Bailiff__Event *event)
{
	struct open_sandbox *sandbox =
		map_add_text(&assessment->open, event->sandbox_id, sizeof(*sandbox));

	if (sandbox->id)
		return sandbox;
	sandbox->id = xstrdup(event->sandbox_id);
	sandbox->name = xstrdup(event->sandbox);
	sandbox->first_seq = event->seq;
	sandbox->first_time = event->time;
	sandbox->unused = json_object();
	return sandbox;
}

/* The stretch is whole, so if its first start shows no sandbox missing, none is later. */
static void compare_live(struct assessment *assessment, const Bailiff__Event *start, bool unlisted)
{
	struct host_summary *host = assessment->host;
	const struct stretch *stretch = &host->part->manifest->stretch;
	const struct open_sandbox *sandbox;
	VEC(const char *) ids = { 0 };
	uint8_t digest[DIGEST_SIZE];

	if (start->seq < stretch->first || start->seq > stretch->last ||
	    start->start->live_digest.len != DIGEST_SIZE || TAKE_AS(host->compared, true))
		return;
	if (unlisted)
		VEC_PUSH(&ids, start->sandbox_id);
	MAP_EACH (sandbox, &assessment->open)
		VEC_PUSH(&ids, sandbox->id);
	live_digest(ids.items, ids.count, digest);
	host->named = memcmp(digest, start->start->live_digest.data, DIGEST_SIZE) == 0;
	free(ids.items);
}

static void follow_host(struct assessment *assessment, const Bailiff__Event *event,
			struct open_sandbox *own)
{
	const struct manifest *manifest = assessment->manifest;
	struct host_summary *host = assessment->host;
	bool unlisted = *event->sandbox_id && !own;
	struct host_news news = host_observe(
		host, manifest, event, map_count(&assessment->open) + (unlisted && event->start),
		&assessment->tables[TABLE_HISTORY]);
	struct open_sandbox *sandbox;
	bool future;

	if (!event_tells_time(event))
		return;
	if (event->start && event->sandbox_seq == 1 && *event->sandbox_id)
		compare_live(assessment, event, unlisted);
	future = event->time > manifest->created_ns + CLOCK_SLACK_NS;
	host->latest = MAX(host->latest, future ? 0 : event->time);
	if (own && (future || times_differ(host->latest, event->time)))
		note_facts(own, FACT(CLOCK_WRONG), event->seq);
	if (!news.agent_back && !news.clock_set)
		return;
	MAP_EACH (sandbox, &assessment->open)
		if (sandbox->first_seq != event->seq)
			note_facts(sandbox,
				   (news.agent_back ? FACT(AGENT_AWAY) : 0) |
					   (news.clock_set ? FACT(CLOCK_WRONG) : 0),
				   event->seq);
}

static void end_sandbox(struct assessment *assessment, struct open_sandbox *sandbox,
			const Bailiff__Event *event)
{
	const Bailiff__SandboxEnd *end = event->end;
	AUTO_FREE char *ending = end->status < 0
					 ? xstrdup(end->cause)
					 : xasprintf("%s with status %d", end->cause, end->status);

	if (end->caller)
		note_order(assessment, event, is(end->cause, "detached") ? "detach" : "kill",
			   sandbox->name, end->caller);
	conclude_sandbox(assessment, sandbox, ending);
	forget(assessment, sandbox);
}

void assessment_add(void *context, const Bailiff__Event *event)
{
	struct assessment *assessment = context;
	const struct host_summary *host = assessment->host;
	/* A record at either end of the stretch may be of a sandbox outside the period. */
	bool listed = *event->sandbox_id &&
		      (!event_tells_time(event) ||
		       map_find_text(&host->part->manifest->sandboxes, event->sandbox_id));
	struct open_sandbox *sandbox = listed ? find(assessment, event) : NULL;

	assessment->records++;
	csv_event(assessment->events, event,
		  assessment->manifest->version == 1 ? 0 : host->number ?: 1);
	follow_host(assessment, event, sandbox);
	if (!*event->sandbox_id)
		observe_host(assessment, event);
	if (!sandbox)
		return;
	sandbox->last_seq = event->seq;
	sandbox->last_time = event->time;
	assessment->first_time = MIN(assessment->first_time ?: event->time, event->time);
	assessment->last_time = MAX(assessment->last_time, event->time);
	observe_sandbox(assessment, sandbox, event);
	if (event->end)
		end_sandbox(assessment, sandbox, event);
}

int assessment_end_host(struct assessment *assessment, struct error *err)
{
	struct open_sandbox *sandbox;

	while ((sandbox = map_first(&assessment->open))) {
		note_facts(sandbox, FACT(NO_END) | (sandbox->restarted ? FACT(UNSETTLED) : 0),
			   sandbox->last_seq);
		TALLY(&assessment->tables[TABLE_GAPS], 0, sandbox->last_seq, sandbox->name,
		      "It was still running; this is its last record here");
		host_note_unended(assessment->host, sandbox->last_seq);
		conclude_sandbox(assessment, sandbox, "still running");
		forget(assessment, sandbox);
	}
	if (assessment->manifest->version == 1)
		return 0;
	return host_check_stretch(assessment->host, err) < 0 ? -1
							     : acceptances_check(assessment, err);
}

static void close_files(struct assessment *assessment)
{
	fclose_auto(&assessment->events);
	fclose_auto(&assessment->sandboxes);
	fclose_auto(&assessment->findings);
	assessment->events = assessment->sandboxes = assessment->findings = NULL;
}

static bool has_host(const struct assessment *assessment, const char *name)
{
	VEC_EACH (host, &assessment->hosts)
		if (is(host->name, name))
			return true;
	return false;
}

void assessment_finish(struct assessment *assessment)
{
	json_t *item;
	size_t index;

	close_files(assessment);
	if (assessment->manifest->version == 1)
		return;
	exceptions_rank(&assessment->exceptions);
	for (int kind = 0; kind < TABLE_COUNT; kind++)
		table_sort(&assessment->tables[kind]);
	json_array_foreach (assessment->manifest->expected, index, item) {
		const char *name = json_string_value(item) ?: "";

		if (has_host(assessment, name))
			continue;
		strings_add(&assessment->absent_hosts, name);
		VEC_PUSH(&assessment->concerns,
			 xasprintf("%s: This host was expected, and is absent.", name));
	}
	VEC_EACH (host, &assessment->hosts)
		host_concerns(host, assessment->manifest, &assessment->concerns);
}

void assessment_clear(struct assessment *assessment)
{
	struct strings *reasons;

	close_files(assessment);
	while (map_count(&assessment->open))
		forget(assessment, map_first(&assessment->open));
	for (int kind = 0; kind < TABLE_COUNT; kind++)
		table_clear(&assessment->tables[kind]);
	VEC_EACH (host, &assessment->hosts)
		host_clear(host);
	MAP_EACH (reasons, &assessment->reasons)
		strings_clear(reasons);
	exceptions_clear(&assessment->exceptions);
	strings_clear(&assessment->concerns);
	strings_clear(&assessment->absent_hosts);
	json_decref(assessment->headless);
	json_decref(assessment->policies);
	json_decref(assessment->accepted);
	map_clear(&assessment->reasons);
	map_clear(&assessment->probes);
	map_clear(&assessment->approved);
	map_clear(&assessment->paths);
	free(assessment->writers.items);
	free(assessment->hosts.items);
	free(assessment->trend.items);
	free(assessment->agent.name);
	free(assessment->agent.digest);
}

enum standing assessment_standing(const struct assessment *assessment, size_t control)
{
	const uint64_t *counts = assessment->standings[control];

	return counts[CONTRADICTED]                        ? CONTRADICTED
	       : counts[NO_EVIDENCE] || !counts[SUPPORTED] ? NO_EVIDENCE
							   : SUPPORTED;
}

struct reasons assessment_reasons(const struct assessment *assessment, size_t control)
{
	const struct control *wanted = &assessment->mapping->controls[control];
	fact_set seen = 0, absent = 0;

	for (int fact = 0; fact < FACT_COUNT; fact++) {
		seen |= assessment->seen[fact].count ? FACT_BIT(fact) : 0;
		absent |= assessment->absent[fact].count ? FACT_BIT(fact) : 0;
	}
	return (struct reasons){ seen & wanted->contradicted_by, seen & wanted->weakened_by,
				 absent & wanted->needs, seen & (wanted->needs | wanted->notes) };
}
