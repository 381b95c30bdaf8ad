#include "workers/export/metrics.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "policy/trips.h"

/* How long a loss stays among the warnings. */
#define RECENT_NS (900 * NS_PER_SECOND)

static void describe(const char *name, const char *help, FILE *out)
{
	fprintf(out, "# HELP bailiff_%s %s\n# TYPE bailiff_%s %s\n", name, help, name,
		strstr(name, "_total") ? "counter" : "gauge");
}

static void print_plain(const char *name, const char *help, uint64_t value, FILE *out)
{
	describe(name, help, out);
	fprintf(out, "bailiff_%s %" PRIu64 "\n", name, value);
}

static void print_sandboxes(const struct host_status *host_status, FILE *out)
{
	const struct roster *roster = &host_status->follower->roster;
	const struct roster_entry *entry;
	size_t auditing = 0;

	MAP_EACH (entry, &roster->live)
		auditing += strcmp(entry->mode, "audit") == 0;
	describe("sandboxes", "Live sandboxes.", out);
	fprintf(out, "bailiff_sandboxes{mode=\"enforce\"} %zu\n",
		map_count(&roster->live) - auditing);
	fprintf(out, "bailiff_sandboxes{mode=\"audit\"} %zu\n", auditing);
	print_plain("sandboxes_started_total", "Sandboxes started.", host_status->counts.sandboxes,
		    out);
	describe("operations_total", "Recorded operations. Expected denials count as quiet.", out);
	for (size_t type = 0; type < HOST_STATUS_TYPES; type++)
		for (size_t verdict = 0; verdict < HOST_STATUS_VERDICTS; verdict++)
			fprintf(out,
				"bailiff_operations_total{type=\"%s\",verdict=\"%s\"} %" PRIu64
				"\n",
				host_status_types[type], host_status_verdicts[verdict],
				host_status->counts.operations[type][verdict]);
}

/* With no label for a tool's name, since any policy can make up new ones. */
static void print_tools(const struct host_status_counts *counts, FILE *out)
{
	describe("tool_operations_total", "The recorded operations of processes that a tool binds.",
		 out);
	for (size_t verdict = 0; verdict < HOST_STATUS_VERDICTS; verdict++)
		fprintf(out, "bailiff_tool_operations_total{verdict=\"%s\"} %" PRIu64 "\n",
			host_status_verdicts[verdict], counts->tool_operations[verdict]);
}

static void print_trips(const struct host_status_counts *counts, FILE *out)
{
	describe("trips_total", "Tripwires that went off, or in audit mode would have.", out);
	for (enum then then = THEN_OFFLINE; then < THEN_COUNT; then++)
		for (int audit = 0; audit < 2; audit++)
			fprintf(out, "bailiff_trips_total{then=\"%s\",mode=\"%s\"} %" PRIu64 "\n",
				then_name(then), mode_name(audit), counts->trips[then][audit]);
}

static void print_requests(const struct request_totals *requests, FILE *out)
{
	print_plain("http_sent_bytes_total", "The bodies of requests that gateways read.",
		    requests->bytes_sent, out);
	print_plain("http_received_bytes_total", "The bodies of their answers.",
		    requests->bytes_received, out);
	print_plain("secret_uses_total", "Requests that a gateway put a secret in.",
		    requests->with_secret, out);
}

static void print_log(const struct vitals *vitals, FILE *out)
{
	const struct host_status *host_status = vitals->host_status;
	uint64_t available, size;

	host_status_disk(host_status, &available, &size);
	print_plain("lost_operations_total", "Operations that went unrecorded.",
		    host_status->counts.lost, out);
	print_plain("last_loss_timestamp_seconds", "When operations were last lost, or 0.",
		    host_status->last_loss / NS_PER_SECOND, out);
	print_plain("probes_failed_total", "Probes in which a trial failed.",
		    host_status->counts.failed_probes, out);
	print_plain("coverage_gaps_total", "Stretches that the log cannot account for.",
		    host_status->counts.gaps, out);
	print_plain("last_gap_timestamp_seconds", "When a coverage gap was last recorded, or 0.",
		    host_status->last_gap / NS_PER_SECOND, out);
	print_plain("last_alarm_timestamp_seconds", "When the log last raised an alarm, or 0.",
		    host_status->last_alarm / NS_PER_SECOND, out);
	print_plain("log_records", "The seq of the newest record.", host_status->seq, out);
	print_plain("log_signed_records", "Records that the newest checkpoint covers.",
		    host_status->signed_seq, out);
	print_plain("log_writable", "0 while the agent cannot write the log.", !vitals->log_failing,
		    out);
	print_plain("log_readable", "0 while the newest segment cannot be read.",
		    !*host_status->fault.text, out);
	print_plain("log_filesystem_available_bytes", "Free space where the log is.", available,
		    out);
	print_plain("log_filesystem_size_bytes", "The size of the log's filesystem.", size, out);
}

static uint64_t seconds_since(uint64_t time)
{
	uint64_t now = time_now_ns();

	return time && time <= now ? (now - time) / NS_PER_SECOND : 0;
}

static void print_exporters(const struct vitals *vitals, FILE *out)
{
	static const char *const families[][2] = {
		{ "export_sent_records_total", "Records delivered, checkpoints included." },
		{ "export_refused_records_total", "Records that the receiver refused for good." },
		{ "export_missed_records_total", "Records that left the log before their export." },
		{ "export_failures_total", "Attempts that failed and will be made again." },
		{ "export_pending_records",
		  "Records of the log that the exporter has not passed." },
		{ "export_stalled_seconds", "How long the batch in hand has waited." },
	};

	for (size_t i = 0; vitals->exporters.count && i < COUNT(families); i++) {
		describe(families[i][0], families[i][1], out);
		VEC_EACH (status, &vitals->exporters) {
			const struct cursor *cursor = &status->cursor;
			const uint64_t values[COUNT(families)] = {
				cursor->sent,
				cursor->refused,
				cursor->missed,
				cursor->failures,
				cursor_pending(cursor, vitals->host_status->seq),
				seconds_since(cursor->waiting_since),
			};

			fprintf(out, "bailiff_%s{exporter=\"%s\"} %" PRIu64 "\n", families[i][0],
				status->name, values[i]);
		}
	}
}

static void print_witnesses(const struct vitals *vitals, FILE *out)
{
	static const char *const families[][2] = {
		{ "witness_signed_records", "Records that the witness's last cosignature covers." },
		{ "witness_failures_total", "Attempts that failed and will be made again." },
		{ "witness_stalled_seconds", "How long the attempts have been failing." },
		{ "witness_conflict", "1 if the log does not continue what the witness has seen." },
	};

	for (size_t i = 0; vitals->witnesses.count && i < COUNT(families); i++) {
		describe(families[i][0], families[i][1], out);
		VEC_EACH (status, &vitals->witnesses) {
			const uint64_t values[COUNT(families)] = {
				status->cosigned, status->failures,
				seconds_since(status->failing_since), status->conflict
			};

			fprintf(out, "bailiff_%s{witness=\"%s\"} %" PRIu64 "\n", families[i][0],
				status->name, values[i]);
		}
	}
}

void metrics_print(const struct vitals *vitals, FILE *out)
{
	describe("build_info", "Always 1.", out);
	fputs("bailiff_build_info{version=\"" BAILIFF_VERSION "\"} 1\n", out);
	print_plain("agent_up", "Whether an agent is at work on the log.", vitals->agent_up, out);
	print_sandboxes(vitals->host_status, out);
	print_tools(&vitals->host_status->counts, out);
	print_requests(&vitals->host_status->counts.requests, out);
	print_trips(&vitals->host_status->counts, out);
	print_log(vitals, out);
	print_exporters(vitals, out);
	print_witnesses(vitals, out);
}

static void add_if(json_t *list, bool condition, const char *text)
{
	if (condition)
		json_array_append_new(list, json_string(text));
}

/* Anyone on the host may ask, so the answer has no path, address or error text. */
bool health_print(const struct vitals *vitals, FILE *out)
{
	const struct host_status *host_status = vitals->host_status;
	json_t *problems = json_array(), *warnings = json_array();
	AUTO(json_decref_auto) json_t *answer = NULL;
	uint64_t recent = time_now_ns() - RECENT_NS;
	bool healthy;

	add_if(problems, !vitals->agent_up, "the agent is not running, or does not answer");
	add_if(problems, vitals->log_failing, "the log cannot be written");
	add_if(problems, *host_status->fault.text, "the log cannot be read");
	add_if(warnings, host_status->last_loss > recent,
	       "events were lost in the last 15 minutes");
	add_if(warnings, host_status->last_gap > recent, "there was a gap in the last 15 minutes");
	add_if(warnings, host_status->last_alarm > recent,
	       "the log raised an alarm in the last 15 minutes");
	VEC_EACH (status, &vitals->exporters)
		if (*status->cursor.error)
			json_array_append_new(
				warnings,
				json_sprintf("the exporter %s is in trouble", status->name));
	VEC_EACH (status, &vitals->witnesses)
		if (status->failing_since)
			json_array_append_new(warnings,
					      json_sprintf("the witness %s %s", status->name,
							   status->conflict ? "has seen another log"
									    : "is not cosigning"));
	healthy = !json_array_size(problems);
	answer = json_pack("{s:b,s:o,s:o}", "healthy", healthy, "problems", problems, "warnings",
			   warnings);
	json_print(answer, out);
	return healthy;
}
