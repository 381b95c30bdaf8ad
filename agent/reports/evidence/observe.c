/* The facts that decisions, losses and the host's records show. */
#include <string.h>

#include "base/text.h"
#include "event/fields.h"
#include "event/render.h"
#include "event/started.h"
#include "event/totals.h"
#include "log/query/dropped.h"
#include "log/store/log_usage.h"
#include "reports/evidence/assess.h"
#include "reports/evidence/grants.h"

#define DENIALS_OF_A_RUN 25

enum approval_result note_digest(struct assessment *assessment, enum approval_kind kind,
				 const char *name, const char *hex, bool given,
				 const Bailiff__Event *event)
{
	static const char *const kinds[] = { "agent", "policy", "program" };
	static const struct {
		const char *in_version_1, *words;
		enum rank rank;
	} results[] = {
		[APPROVAL_NONE] = { "no pin", "none", RANK_LOW },
		[APPROVAL_MATCHES] = { "matches its pin", "beforehand", RANK_NONE },
		[APPROVAL_DIFFERS] = { "differs from the pins", "not among the approved",
				       RANK_HIGH },
		[APPROVAL_LATE] = { NULL, "afterwards", RANK_MEDIUM },
	};
	enum approval_result result = given  ? APPROVAL_MATCHES
				      : *hex ? approval_of(assessment, kind, hex, event->time)
					     : APPROVAL_NONE;
	bool first_version = assessment->manifest->version == 1;

	/* Each run may have a policy of its own, and those are counted by template. */
	if (first_version || kind != APPROVAL_POLICY || result != APPROVAL_NONE)
		RANK(&assessment->tables[TABLE_DIGESTS],
		     ((struct tally){ 1, event->seq, .rank = results[result].rank }), kinds[kind],
		     name, *hex ? hex : "none that can be relied on",
		     first_version ? results[result].in_version_1 : results[result].words);
	return result;
}

bool note_approval(struct open_sandbox *sandbox, enum approval_result result, const char *name,
		   uint64_t seq)
{
	if (result == APPROVAL_DIFFERS)
		note_finding(sandbox, FACT_PIN_MISMATCH, name, name, seq);
	if (result == APPROVAL_LATE)
		note_finding(sandbox, FACT_APPROVED_LATE, "", name, seq);
	return result == APPROVAL_MATCHES;
}

static void note_gap(struct assessment *assessment, const Bailiff__Event *event, const char *what)
{
	AUTO_FREE char *text = xasprintf("%s%s%s", what, *event->detail ? ": " : "", event->detail);
	struct tally entry = { event->count, event->seq,
			       .rank = event_is_coverage_gap(event) ? RANK_CRITICAL : RANK_HIGH };

	RANK(&assessment->tables[TABLE_GAPS], entry,
	     *event->sandbox_id ? event->sandbox : "(the host)", text);
}

static fact_set observe_loss(struct assessment *assessment, const Bailiff__Event *event)
{
	bool coverage = event_is_coverage_gap(event), counted = !coverage && event->count;

	note_gap(assessment, event,
		 coverage  ? "A gap in coverage"
		 : counted ? "Events were lost"
			   : "A gap of unknown size");
	timeline_add(&assessment->timeline, event->time, SERIES_LOST,
		     event->count ? event->count : 1);
	return coverage ? FACT(COVERAGE_GAP) : counted ? FACT(LOST) : FACT(UNKNOWN_GAP);
}

/* Notes what the running agent means for a sandbox, and returns whether that agent is approved. */
static bool note_agent(struct assessment *assessment, struct open_sandbox *sandbox,
		       const Bailiff__Event *event)
{
	const struct running_agent *agent = &assessment->agent;

	note_facts(sandbox, agent->fallback ? FACT(FALLBACK) : 0, agent->seq);
	return note_approval(sandbox,
			     assessment->manifest->version == 1
				     ? agent->approval
				     : note_digest(assessment, APPROVAL_BAILIFF, agent->name,
						   agent->digest, false, event),
			     agent->name, agent->seq);
}

static void observe_agent(struct assessment *assessment, const Bailiff__Event *event)
{
	const Bailiff__AgentInfo *agent = event->agent;
	AUTO_FREE char *hex = text_hex(agent->sha256.data, agent->sha256.len);
	AUTO_FREE char *name = xasprintf("bailiff %s", agent->version);
	AUTO_FREE char *hooks =
		xasprintf("%zu%s%s", agent->n_hooks, *agent->method ? ", by " : "", agent->method);
	struct open_sandbox *sandbox;

	map_clear(&assessment->probes);
	assessment->agent.seq = event->seq;
	assessment->agent.fallback = *agent->method && !is(agent->method, "lsm");
	free(TAKE_AS(assessment->agent.name, xstrdup(name)));
	free(TAKE_AS(assessment->agent.digest, xstrdup(hex)));
	if (assessment->manifest->version == 1)
		assessment->agent.approval =
			note_digest(assessment, APPROVAL_BAILIFF, name, hex, false, event);
	TALLY(&assessment->tables[TABLE_HOSTS], 1, event->seq, agent->host, agent->kernel, name,
	      hooks);
	MAP_EACH (sandbox, &assessment->open) {
		sandbox->unproven |=
			note_agent(assessment, sandbox, event) ? 0 : FACT(BAILIFF_PINNED);
		sandbox->restarted = true;
		free(TAKE(sandbox->probed_in));
	}
}

/* A retention record may come after the end of a sandbox whose start it dropped. */
static void observe_retention(struct assessment *assessment, const Bailiff__Event *event)
{
	const Bailiff__Retention *retention = event->retention;
	AUTO_FREE char *blame = retention_blame(retention);
	AUTO_FREE char *text = xasprintf("Retention dropped records of it%s%s", blame ? "; " : "",
					 blame ? blame : "");

	for (size_t i = 0; i < retention->n_dropped; i++) {
		const Bailiff__Share *usage = retention->dropped[i];

		if (json_object_get(assessment->headless, usage->sandbox_id))
			TALLY(&assessment->tables[TABLE_GAPS], usage->records, event->seq,
			      usage->sandbox, text);
	}
}

void observe_host(struct assessment *assessment, const Bailiff__Event *event)
{
	struct open_sandbox *sandbox;
	fact_set facts = 0;

	if (event->agent && event_is(event, ACTION_AGENT_START))
		observe_agent(assessment, event);
	if (event->retention)
		observe_retention(assessment, event);
	if (event->shared_probe && event_is(event, ACTION_PROBE_SUMMARY))
		observe_shared_probe(assessment, event);
	observe_order(assessment, event);
	/* Trouble with the log matters only while one of the chosen sandboxes is running. */
	if (!map_count(&assessment->open))
		return;
	if (event_is_hole(event)) {
		facts = observe_loss(assessment, event);
	} else if (event_is(event, ACTION_AGENT_RENEW)) {
		facts = FACT(UNKNOWN_GAP) | (event->count ? FACT(SIGNED_RECORDS_GONE) : 0);
		note_gap(assessment, event, "The log took a new id");
	} else if (event_is(event, ACTION_AGENT_ALARM)) {
		facts = FACT(LOG_ALARM);
		note_gap(assessment, event, "The agent raised an alarm");
	} else if (event_is(event, ACTION_AGENT_RECOVER)) {
		note_gap(assessment, event, "The agent recovered from a crash");
	}
	MAP_EACH (sandbox, &assessment->open)
		note_facts(sandbox, facts, event->seq);
}

static fact_set observe_program(struct assessment *assessment, struct open_sandbox *sandbox,
				const Bailiff__Event *event, const char *target)
{
	const Bailiff__Exec *exec = event->exec;
	bool sure = exec && !exec->sha256_unreliable;
	AUTO_FREE char *hex = sure ? text_hex(exec->sha256.data, exec->sha256.len) : xstrdup("");
	enum approval_result result =
		note_digest(assessment, APPROVAL_PROGRAM, target, hex,
			    *hex && json_object_get(sandbox->digests, hex), event);

	return note_approval(sandbox, result, target, event->seq) ? FACT(PROGRAM_PINNED)
								  : FACT(UNPINNED_PROGRAM);
}

static void credit(struct assessment *assessment, struct open_sandbox *sandbox,
		   const Bailiff__Event *event, const char *grant)
{
	json_object_del(sandbox->unused, grant);
	RANK(&assessment->tables[TABLE_GRANTS],
	     ((struct tally){ event->count, event->seq, .adds_no_row = true }), grant,
	     sandbox->like);
}

static fact_set observe_request(struct assessment *assessment, struct open_sandbox *sandbox,
				const Bailiff__Event *event)
{
	AUTO_FREE char *secrets = xstrdup(event->http ? event->http->secret : "");
	fact_set facts = *secrets ? FACT(SECRET_USED) : 0;

	if (event->verdict == BAILIFF__VERDICT__DENIED)
		return FACT(REQUEST_DENIED);
	for (char *rest = secrets, *name; facts && (name = strsep(&rest, ","));) {
		AUTO_FREE char *grant = xasprintf("secrets: %s", name);

		credit(assessment, sandbox, event, grant);
	}
	return rule_is_of_kind(event->rule, NETWORK_REQUESTS) ? facts | FACT(REQUESTS_JUDGED)
							      : facts;
}

static void observe_use(struct assessment *assessment, struct open_sandbox *sandbox,
			const Bailiff__Event *event)
{
	AUTO_FREE char *grant = grant_used_by(event);

	sandbox->counts.allowed += event->count;
	timeline_add(&assessment->timeline, event->time, SERIES_ALLOWED, event->count);
	if (grant)
		credit(assessment, sandbox, event, grant);
}

/* Like denials of many runs are one row. A run makes only a few of each rank. */
static void list_refusal(struct assessment *assessment, struct open_sandbox *sandbox,
			 const Bailiff__Event *event, const char *target, const char *rule)
{
	struct table *table = &assessment->tables[TABLE_DENIALS];
	enum fact fact = refusal_fact(event, target);
	struct tally entry = { event->count, event->seq, .example = sandbox->name };
	AUTO_FREE char *shown = NULL, *key = NULL;

	if (fact == FACT_COUNT)
		return;
	note_operation(sandbox, fact, event, target);
	shown = is_in_workdir(sandbox, target)
			? xasprintf("$WORKDIR%s", target + strlen(sandbox->workdir))
			: xstrdup(target);
	key = xasprintf("%d %s %s %s", event->verdict, event->action, shown, rule);
	entry.rank = assessment->mapping->facts[fact].rank;
	if (!map_find_text(&sandbox->denied, key)) {
		if (sandbox->denied_rows[entry.rank] == DENIALS_OF_A_RUN) {
			table->omitted++;
			return;
		}
		sandbox->denied_rows[entry.rank]++;
		map_add_text(&sandbox->denied, key, 1);
		entry.runs = 1;
	}
	RANK(table, entry, verdict_name(event->verdict), event->action, shown, rule);
}

/* Counts a denial. In audit mode even a quiet one went ahead, so it counts as not enforced. */
static fact_set observe_refusal(struct assessment *assessment, struct open_sandbox *sandbox,
				const Bailiff__Event *event, const char *target)
{
	bool enforced = event->verdict == BAILIFF__VERDICT__DENIED;
	bool process = event_type(event) == TYPE_PROCESS;
	AUTO_FREE char *tools_rule = event_tools_rule(event);

	if (assessment->manifest->version > 1)
		list_refusal(assessment, sandbox, event, target, tools_rule ?: event->rule);
	if (event->quiet) {
		sandbox->counts.quiet += event->count;
		return enforced ? 0 : FACT(AUDIT_MODE);
	}
	*(enforced ? &sandbox->counts.denied : &sandbox->counts.would_deny) += event->count;
	timeline_add(&assessment->timeline, event->time,
		     enforced ? SERIES_DENIED : SERIES_WOULD_DENY, event->count);
	if (assessment->manifest->version == 1)
		TALLY(&assessment->tables[TABLE_DENIALS], event->count, event->seq, sandbox->name,
		      verdict_name(event->verdict), event->action, target,
		      tools_rule ?: event->rule);
	if (enforced)
		return FACT(DENIALS) | (process ? FACT(CROSSINGS) : 0) |
		       (is(event->rule, "digest-mismatch") ? FACT(PIN_ENFORCED) : 0);
	return process                          ? FACT(UNENFORCED_PROCESS)
	       : event_type(event) == TYPE_EXEC ? FACT(UNENFORCED_EXEC)
	       : event_type(event) == TYPE_FILE ? FACT(UNENFORCED_FILE)
						: FACT(UNENFORCED_NET);
}

static fact_set observe_decision(struct assessment *assessment, struct open_sandbox *sandbox,
				 const Bailiff__Event *event)
{
	AUTO_FREE char *target = field_text(event->target);
	/* Packets and lookups are judged outside any process, so only they may lack an actor. */
	bool anonymous =
		!event->actor && event_type(event) != TYPE_NET && event_type(event) != TYPE_DNS;
	fact_set facts = FACT(DECISIONS);

	if (anonymous || !event->time || !*event->rule)
		facts |= FACT(CONTENT_MISSING);
	if (*event->tool)
		facts |= FACT(TOOLS);
	if (event->verdict == BAILIFF__VERDICT__ALLOWED)
		observe_use(assessment, sandbox, event);
	else
		facts |= observe_refusal(assessment, sandbox, event, target);
	if (event->verdict != BAILIFF__VERDICT__DENIED)
		observe_reach(sandbox, event, target);
	if (event->verdict != BAILIFF__VERDICT__DENIED && event_is(event, ACTION_EXEC))
		facts |= observe_program(assessment, sandbox, event, target);
	if (event_is(event, ACTION_REQUEST))
		facts |= observe_request(assessment, sandbox, event);
	return facts;
}

static void observe_first(struct assessment *assessment, struct open_sandbox *sandbox,
			  const Bailiff__Event *event)
{
	note_facts(sandbox, FACT(SEALED), event->seq);
	if (assessment->agent.seq)
		note_facts(
			sandbox,
			FACT(HOST_KNOWN) |
				(note_agent(assessment, sandbox, event) ? FACT(BAILIFF_PINNED) : 0),
			assessment->agent.seq);
	if (event->sandbox_seq == 1)
		return;
	note_facts(sandbox, FACT(NO_START), event->seq);
	json_object_set_new_nocheck(assessment->headless, sandbox->id, json_null());
	TALLY(&assessment->tables[TABLE_GAPS], event->sandbox_seq - 1, event->seq, sandbox->name,
	      "Retention had dropped its first records");
}

void observe_sandbox(struct assessment *assessment, struct open_sandbox *sandbox,
		     const Bailiff__Event *event)
{
	fact_set facts = 0;

	timeline_add(&assessment->timeline, event->time, SERIES_ALLOWED, 0);
	if (event->seq == sandbox->first_seq)
		observe_first(assessment, sandbox, event);
	if (event->start) {
		observe_policy(assessment, sandbox, event);
	} else if (event->added_tool && event->added_tool->policy.len) {
		free(keep_policy(assessment, event->added_tool->policy));
	} else if (event->verdict) {
		facts = observe_decision(assessment, sandbox, event);
	} else if (event->probe && event_is(event, ACTION_PROBE_RESULT)) {
		facts = observe_trial(assessment, event);
	} else if (event->trip) {
		facts = event->trip->audit ? FACT(AUDIT_MODE) : FACT(TRIPPED);
		if (facts == FACT(TRIPPED))
			note_finding(sandbox, FACT_TRIPPED, event->rule, event->rule, event->seq);
	} else if (event_type(event) == TYPE_LOSS) {
		facts = observe_loss(assessment, event);
		sandbox->counts.lost += facts == FACT(LOST) ? event->count : 0;
	}
	note_facts(sandbox, facts, event->seq);
}
