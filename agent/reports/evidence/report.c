/* Writes report.html. report_summary.c has its first page, and report_exceptions.c the exceptions.
 */
#include <inttypes.h>

#include "reports/evidence/embedded.h"
#include "reports/evidence/html.h"

static void put_section(FILE *out, const char *id, const char *title, const char *note)
{
	fprintf(out, "<section id=\"%s\"><h2>%s</h2><p class=\"dim\">%s</p>\n", id, title, note);
}

/* Compares the halves of the time from the first run to the last. */
static void put_halves(FILE *out, const struct assessment *assessment)
{
	uint64_t first = UINT64_MAX, last = 0, runs[2] = { 0 }, exceptional[2] = { 0 };

	VEC_EACH (run, &assessment->trend) {
		uint64_t minute = trend_minute(assessment, run);

		first = minute < first ? minute : first;
		last = minute > last ? minute : last;
	}
	VEC_EACH (run, &assessment->trend) {
		bool later = trend_minute(assessment, run) > (first + last) / 2;

		runs[later]++;
		exceptional[later] += run->exceptional;
	}
	if (runs[1])
		fprintf(out,
			"<p>In the first half of this time, %s of %s runs had an open exception. "
			"In "
			"the second half, %s of %s did.</p>\n",
			NUMBER(exceptional[0]), NUMBER(runs[0]), NUMBER(exceptional[1]),
			NUMBER(runs[1]));
}

static void put_trend(FILE *out, const struct assessment *assessment)
{
	if (assessment->sandbox_count == 1) {
		put_section(out, "timeline", "Timeline",
			    "Operations in each interval, in UTC. Each strip has its own scale.");
		chart_write(&assessment->timeline, out);
	} else {
		put_section(out, "timeline", "Trend",
			    "Runs by their start, in UTC: all, those with an open exception, and "
			    "those with a denial. Each strip has its own scale.");
		trend_write(assessment, out);
		put_halves(out, assessment);
	}
	fputs("<h3>Like runs</h3><p class=\"dim\">Runs are alike if their policies have one "
	      "template, whatever its variables hold. Each is still judged by its own.</p>\n",
	      out);
	put_table(out, &assessment->tables[TABLE_TEMPLATES],
		  "`Policy (template)|_Mode|_Origin|#Runs|+With an exception|@Gravest run", "");
	fputs("</section>\n", out);
}

static void put_host(FILE *out, const struct host_summary *host)
{
	AUTO_FREE char *key = public_key_fingerprint(&host->part->signer);
	AUTO_FREE char *coverage = host_coverage(host);
	uint64_t minutes = host->away_ns / NS_PER_MINUTE;
	bool gone = host->stopped && host->heard <= (host->part->manifest->until ?: UINT64_MAX);

	fprintf(out, "<tr><td class=\"number\">%u", host->number ?: 1);
	put_within(out, "<td><code>", host_name(host), "</code>");
	fprintf(out,
		"<br><small><code>%s</code></small><td class=\"number\">%s<td "
		"class=\"number\">%s<td>%s<td>",
		key, NUMBER(host->sandboxes), NUMBER(host->exceptional), coverage);
	if (host->absences)
		fprintf(out, "%s %s, for %" PRIu64 " h %" PRIu64 " min", NUMBER(host->absences),
			one_or_many(host->absences, "time", "times"), minutes / 60, minutes % 60);
	if (gone)
		fprintf(out, "%s %s", host->absences ? ", and since" : "Since", TIME(host->heard));
	fputs(host->absences || gone ? "</tr>\n" : "No record says so</tr>\n", out);
}

static void put_hosts(FILE *out, const struct assessment *assessment)
{
	put_section(out, "hosts", "Hosts",
		    "While an agent is away, running sandboxes stay confined and no new one can "
		    "start. One that was started on demand leaves when it is idle.");
	fputs("<table><thead><tr><th><th>Name and key<th class=\"number\">Runs<th "
	      "class=\"number\">With an exception<th>The bundle holds<th>Agent away</thead>\n",
	      out);
	VEC_EACH (host, &assessment->hosts)
		put_host(out, host);
	VEC_EACH (name, &assessment->absent_hosts)
		put_within(out, "<tr><td><td><code>", *name,
			   "</code><td><td><td><span class=\"mark contradicted\">Nothing. It was "
			   "expected.</span><td></tr>\n");
	fputs("</table>\n", out);
	put_table(out, &assessment->tables[TABLE_HISTORY], "`Host|_When|'What happened|>Record",
		  "No record tells of a clock that was set, or of an agent that came back.");
	put_table(out, &assessment->tables[TABLE_HOSTS],
		  "`Host|`Kernel|`Agent|`Hooks|#Starts|>First record", "No agent is on record.");
	fputs("</section>\n", out);
}

static void put_controls(FILE *out, const struct assessment *assessment)
{
	put_section(out, "controls", "Controls",
		    "Each run is judged alone. Supported means that its records support an "
		    "assessment of the claim. It does not mean that a system meets the control.");
	fputs("<table><thead><tr><th>Control<th>Runs<th>Claim and reasons</thead>\n", out);
	for (size_t i = 0; i < assessment->mapping->count; i++) {
		const struct control *control = &assessment->mapping->controls[i];

		fprintf(out,
			"<tr id=\"c%zu\"><td><b>%s</b> %s<br><small>%s</small><td class=\"word\">",
			i, control->label, control->title, control->framework);
		for (int standing = 0; standing < STANDING_COUNT; standing++) {
			if (!assessment->standings[i][standing])
				continue;
			fprintf(out, "%s ", NUMBER(assessment->standings[i][standing]));
			put_mark(out, standing_name(standing));
			fputs("<br>", out);
		}
		put_claim(out, assessment, i);
	}
	fputs("</table></section>\n", out);
}

static void put_people(FILE *out, const struct table *tables)
{
	put_section(out, "people", "Who did it",
		    SANDBOXES_FILE " has each run's caller, with its CI job or pod.");
	put_table(out, &tables[TABLE_STARTERS], "`Started by|`Host|#Runs|+With an exception", "");
	put_table(out, &tables[TABLE_ORDERS], "_When|_Order|`Sandbox|'By|>Record",
		  "No reload, detach, kill or apply is on record.");
	fputs("</section>", out);
	put_section(out, "digests", "Approvals and digests",
		    "An approval counts only for what started after it, on its own host. Policies "
		    "with no approval are left out here.");
	put_table(out, &tables[TABLE_APPROVALS], "_When|`Approved|'Because|'By|>Record",
		  "No approval is on record.");
	put_table(out, &tables[TABLE_DIGESTS],
		  "_Kind|`Name|`SHA-256|_Approval|#Times|>First record", "No digest was recorded.");
	fputs("</section>\n", out);
}

static void put_grants(FILE *out, const struct table *grants)
{
	size_t unused = 0;

	put_section(out, "grants", "Granted against used",
		    "Grants are counted for each template. Where several allow an operation, the "
		    "last in the policy is credited.");
	put_table(out, grants, "`Grant|`Policy (template)|#Recorded uses|>First record",
		  "No use was recorded.");
	VEC_EACH (row, &grants->rows) {
		if (row->seq)
			continue;
		if (!unused++)
			fputs("<h3>Granted and not used</h3><ul class=\"columns\">\n", out);
		put_within(out, "<li><code>", row->cells[0], "</code>");
		put_within(out, " <small>", row->cells[1] ?: "", "</small></li>\n");
	}
	fputs(unused ? "</ul></section>\n" : "</section>\n", out);
}

static void put_records(FILE *out, const struct assessment *assessment)
{
	const struct table *tables = assessment->tables;
	AUTO_FREE char *note = xasprintf(
		"The workloads' own, gravest first and then rarest. Left out are the probes', and "
		"%s that the policy or bailiff expects as harmless.",
		NUMBER(assessment->counts.quiet));

	put_section(out, "denials", "Denials", note);
	put_table(out, &tables[TABLE_DENIALS],
		  "_Verdict|_Action|`Target|`Rule|@First run|+Runs|#Times|>Record",
		  "None was recorded.");
	fputs("</section>", out);
	put_section(out, "gaps", "Gaps", "What the records of these sandboxes lack.");
	put_table(out, &tables[TABLE_GAPS], "`Sandbox|`What is missing|#Count|>First record",
		  "Nothing. Each has all from its start to its end, and reports no loss.");
	fputs("</section>", out);
	put_section(out, "probes", "Probes",
		    "Calls that bailiff made in the sandboxes, as the workload's user.");
	put_table(out, &tables[TABLE_PROBES],
		  "_Trial|_Expected|'The call|_The event|!Outcome|#Times|>First record",
		  "No sandbox was probed.");
	fputs("<h3>Probes that later runs rely on</h3>\n<p>These runs were not probed themselves. "
	      "Each had the template and the user of the probed sandbox, on the same host and "
	      "boot, under the "
	      "same agent.</p>\n",
	      out);
	put_table(out, &tables[TABLE_SHARED_PROBES],
		  "`Template|`Probed sandbox|_When|'Trials|#Runs|>Record", "None.");
	fputs("</section>", out);
	put_section(out, "sandboxes", "Sandboxes", "Those with the gravest exceptions come first.");
	put_table(out, &tables[TABLE_SANDBOXES],
		  "`Name|`Command|`Policy|`Started|`Outcome|>First record", "");
	fputs("<h3>Writable paths that they share</h3>\n", out);
	put_table(out, &tables[TABLE_SHARED], "`Path|`Sandbox|`Shared with|>Record",
		  "None on any one host. Containers' mounts are not examined.");
	fputs("</section>\n", out);
}

static void put_checking(FILE *out, const struct assessment *assessment)
{
	put_section(out, "verify", "How to verify", "This page proves nothing by itself.");
	fprintf(out,
		"<p>Get each host's <code>host.pub</code> from its operator by a way that you "
		"trust, not from this folder, and give each with a <code>--key</code>:</p>\n"
		"<pre>bailiff verify . --key /path/to/host.pub</pre>\n"
		"<p>That checks the signatures, that the %s records here are in the signed logs, "
		"that none of these sandboxes' is missing, and that this page follows from them. "
		"The kernel and root on each host are trusted. Root could sign another log, which "
		"a "
		"checkpoint that you kept earlier shows, with <code>--checkpoint</code>. The logs "
		"are signed as follows.</p>\n",
		NUMBER(assessment->records));
	VEC_EACH (host, &assessment->hosts) {
		fputs("<pre>", out);
		put_lines(out, host->part->checkpoint.note);
		fputs("</pre>\n", out);
	}
	fputs("</section>\n", out);
}

void report_write(const struct assessment *assessment, struct output *output)
{
	AUTO_FREE char *style = xasprintf("%s%s", embedded_style_v1, strchr(embedded_style, '\n'));
	FILE *out = output_open(output, REPORT_FILE);
	size_t hosts = assessment->hosts.count;

	put_head(out, style);
	fprintf(out, "<p class=\"dim\">%s %s on %zu %s, from %s to %s.<br>",
		NUMBER(assessment->sandbox_count),
		one_or_many(assessment->sandbox_count, "run", "runs"), hosts,
		one_or_many(hosts, "host", "hosts"), TIME(assessment->first_time),
		TIME(assessment->last_time));
	put_within(out, "Selection: ", assessment->manifest->selection, ". ");
	put_within(out, "Made by bailiff ", assessment->manifest->made_by, "");
	put_within(out, " at ", assessment->manifest->created, ".</p>\n");
	put_summary(out, assessment);
	put_trend(out, assessment);
	put_exceptions(out, assessment);
	put_hosts(out, assessment);
	put_controls(out, assessment);
	put_people(out, assessment->tables);
	put_grants(out, &assessment->tables[TABLE_GRANTS]);
	put_records(out, assessment);
	put_checking(out, assessment);
	fputs("</body></html>\n", out);
	fclose(out);
}
