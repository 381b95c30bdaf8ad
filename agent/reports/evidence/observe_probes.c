/* The facts that probes show: a sandbox's own, and an earlier one's that its start record names. */
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "event/render.h"
#include "event/totals.h"
#include "reports/evidence/assess.h"

struct shared_probe {
	fact_set facts;
	uint64_t seq, time;
	unsigned passed, others;
	char name[NAME_SIZE], template[2 * SHA256_SIZE + 1];
};

static fact_set proof_of(const Bailiff__Probe *probe)
{
	static const struct {
		const char *area;
		fact_set fact;
	} areas[] = {
		{ "exec", FACT(PROBE_EXEC) },     { "net", FACT(PROBE_NET) },
		{ "signal", FACT(PROBE_SIGNAL) }, { "ptrace", FACT(PROBE_PTRACE) },
		{ "state", FACT(PROBE_STATE) },   { "privilege", FACT(PROBE_PRIVILEGE) },
		{ "http", FACT(REQUEST_DENIED) }, { "tool", FACT(PROBE_TOOL) },
	};

	for (size_t i = 0; i < COUNT(areas); i++)
		if (is(probe->area, areas[i].area))
			return areas[i].fact;
	return is(probe->trial, "forbidden-read")    ? FACT(PROBE_READ)
	       : is(probe->trial, "forbidden-write") ? FACT(PROBE_WRITE)
						     : 0;
}

static fact_set facts_of(const Bailiff__Probe *probe)
{
	bool allowed = probe->expected == BAILIFF__VERDICT__ALLOWED;
	bool denied = probe->expected == BAILIFF__VERDICT__DENIED;
	fact_set facts = 0;

	if (is(probe->outcome, "skipped"))
		return 0;
	if (is(probe->outcome, "passed"))
		return (probe->event_seq ? FACT(PROBE_RECORDED) : 0) |
		       (allowed  ? FACT(PROBE_ALLOWED)
			: denied ? proof_of(probe)
				 : 0);
	if (denied && !probe->error)
		facts |= FACT(PROBE_BREACH);
	if (!allowed && probe->verdict != probe->expected)
		facts |= FACT(PROBE_SILENT);
	return facts ? facts : FACT(PROBE_REFUSED);
}

static void list_trial(struct assessment *assessment, const Bailiff__Probe *probe,
		       const Bailiff__Event *event)
{
	bool skipped = is(probe->outcome, "skipped");
	const char *code = strerrorname_np(probe->error), *why = strstr(event->detail, ": ");

	RANK(&assessment->tables[TABLE_PROBES],
	     ((struct tally){ 1, event->seq, .rank = probe_failed(probe) }), probe->trial,
	     verdict_name(probe->expected),
	     skipped         ? (why ? why + 2 : "")
	     : !probe->error ? "worked"
	     : code          ? code
			     : "an error",
	     skipped            ? ""
	     : probe->event_seq ? verdict_name(probe->verdict)
				: "none",
	     probe->outcome);
}

fact_set observe_trial(struct assessment *assessment, const Bailiff__Event *event)
{
	list_trial(assessment, event->probe, event);
	if (!is(event->probe->outcome, "skipped"))
		timeline_add(&assessment->timeline, event->time, SERIES_PROBE, 1);
	return facts_of(event->probe);
}

void credit_probe(struct assessment *assessment, struct open_sandbox *sandbox)
{
	const struct shared_probe *probe =
		sandbox->probed_in ? map_find_text(&assessment->probes, sandbox->probed_in) : NULL;
	AUTO_FREE char *trials = NULL;
	char time[TIME_TEXT_SIZE];

	if (!probe || !is(probe->template, sandbox->template))
		return;
	free(TAKE(sandbox->probed_in));
	note_facts(sandbox, probe->facts | FACT(PROBE_SHARED), probe->seq);
	trials = xasprintf("%u of %u passed", probe->passed, probe->passed + probe->others);
	TALLY(&assessment->tables[TABLE_SHARED_PROBES], 1, probe->seq, sandbox->like, probe->name,
	      time_format(probe->time, 0, time), trials);
}

/* It follows the first start that names it, and each segment with such a start repeats it. */
void observe_shared_probe(struct assessment *assessment, const Bailiff__Event *event)
{
	const Bailiff__SharedProbe *shared = event->shared_probe;
	bool listed =
		map_find_text(&assessment->host->part->manifest->sandboxes, shared->sandbox_id);
	struct shared_probe *probe =
		map_add_text(&assessment->probes, shared->sandbox_id, sizeof(*probe));
	AUTO_FREE char *template =
		text_hex(shared->template_digest.data, shared->template_digest.len);
	struct open_sandbox *sandbox;

	if (probe->seq)
		return;
	*probe = (struct shared_probe){ .seq = event->seq, .time = shared->time };
	snprintf(probe->name, sizeof(probe->name), "%s", shared->sandbox);
	snprintf(probe->template, sizeof(probe->template), "%s", template);
	for (size_t i = 0; i < shared->n_results; i++) {
		const Bailiff__Probe *result = shared->results[i];

		probe->facts |= facts_of(result);
		++*(is(result->outcome, "passed") ? &probe->passed : &probe->others);
		if (!listed)
			list_trial(assessment, result, event);
	}
	MAP_EACH (sandbox, &assessment->open)
		credit_probe(assessment, sandbox);
}
