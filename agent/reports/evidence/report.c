/* Writes report.html: one page with no scripts, in which all text from a workload is escaped. */
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "reports/evidence/embedded.h"
#include "reports/evidence/render.h"

#define NUMBER(value) number_format(value, (char[NUMBER_SIZE]){ 0 })
#define TIME(value) time_format(value, 0, (char[TIME_TEXT_SIZE]){ 0 })

/* Escapes for HTML only. Use put_text() for anything that a workload chose. */
static void put_prose(FILE *out, const char *text)
{
	while (*text) {
		size_t plain = strcspn(text, "<>&\"'");

		fwrite(text, 1, plain, out);
		text += plain;
		if (*text)
			fprintf(out, "&#%d;", *text++);
	}
}

static void put_text(FILE *out, const char *text)
{
	AUTO_FREE char *inert = text_escape(text, strlen(text));

	put_prose(out, inert);
}

static void put_within(FILE *out, const char *before, const char *text, const char *after)
{
	fputs(before, out);
	put_text(out, text);
	fputs(after, out);
}

static const char *one_or_many(uint64_t count, const char *one, const char *many)
{
	return count == 1 ? one : many;
}

/* Prints a standing or a probe's outcome as a badge. Its first word is also its CSS class. */
static void put_mark(FILE *out, const char *word)
{
	put_within(out, "<span class=\"mark ", word, "\">");
	put_within(out, "", word, "</span>");
}

static void put_sighting(FILE *out, const struct sighting *sighting, uint64_t sandboxes)
{
	size_t shown = sighting->count == sandboxes ? 1 : EXAMPLE_LIMIT;

	if (sandboxes == 1 && sighting->examples[0].seq)
		fprintf(out, " <small>Record&nbsp;%" PRIu64 ".</small>", sighting->examples[0].seq);
	if (sandboxes == 1)
		return;
	if (sighting->count == sandboxes)
		fputs(" <small>In all, such as", out);
	else
		fprintf(out, " <small>In %s of %s:", NUMBER(sighting->count), NUMBER(sandboxes));
	for (size_t i = 0; i < sighting->count && i < shown; i++) {
		put_within(out, i ? ", <code>" : " <code>", sighting->examples[i].name, "</code>");
		if (sighting->examples[i].seq)
			fprintf(out, " (record&nbsp;%" PRIu64 ")", sighting->examples[i].seq);
	}
	fputs(shown > 1 && sighting->count > shown ? " and others.</small>" : ".</small>", out);
}

static void put_facts(FILE *out, const struct assessment *assessment, fact_set facts, bool seen,
		      const char *tone)
{
	for (int fact = 0; fact < FACT_COUNT; fact++) {
		if (!(facts & FACT_BIT(fact)))
			continue;
		fprintf(out, "<li class=\"%s\">", tone);
		put_prose(out, seen ? assessment->mapping->facts[fact].seen
				    : assessment->mapping->facts[fact].absent);
		put_sighting(out, seen ? &assessment->seen[fact] : &assessment->absent[fact],
			     assessment->sandbox_count);
		fputs("</li>\n", out);
	}
}

static void put_conclusion(FILE *out, const struct assessment *assessment)
{
	const struct counts *counts = &assessment->counts;
	size_t totals[STANDING_COUNT] = { 0 };
	struct reasons all = { 0 };

	for (size_t i = 0; i < assessment->mapping->count; i++) {
		struct reasons reasons = assessment_reasons(assessment, i);

		totals[assessment_standing(assessment, i)]++;
		all.against |= reasons.against;
		all.doubts |= reasons.doubts;
		all.missing |= reasons.missing;
	}
	fprintf(out,
		"<section id=\"conclusion\" class=\"%s\"><h2>Of %zu controls, %zu supported, %zu "
		"contradicted, %zu with no evidence</h2>\n",
		standing_name(totals[CONTRADICTED]  ? CONTRADICTED
			      : totals[NO_EVIDENCE] ? NO_EVIDENCE
						    : SUPPORTED),
		assessment->mapping->count, totals[SUPPORTED], totals[CONTRADICTED],
		totals[NO_EVIDENCE]);
	fprintf(out, "<p>%s %s allowed and %s denied. ", NUMBER(counts->allowed),
		one_or_many(counts->allowed, "recorded operation was", "recorded operations were"),
		NUMBER(counts->denied));
	if (counts->would_deny)
		fprintf(out, "%s went ahead against the policy. ", NUMBER(counts->would_deny));
	fprintf(out, "%s %s reported lost.</p><ul>\n", counts->lost ? NUMBER(counts->lost) : "No",
		one_or_many(counts->lost, "event was", "events were"));
	put_facts(out, assessment, all.against, true, "contradicted");
	put_facts(out, assessment, all.doubts & ~all.against, true, "no");
	if (all.missing & PROBE_PROOFS)
		fputs("<li class=\"no\">Probes are missing, or did not show everything being "
		      "denied. A log without denials does not show that a boundary held.</li>\n",
		      out);
	put_facts(out, assessment, all.missing & ~PROBE_PROOFS, false, "no");
	fputs("</ul></section>\n<nav>", out);
	for (size_t i = 0; i < assessment->mapping->count; i++) {
		const char *standing = standing_name(assessment_standing(assessment, i));

		fprintf(out, "<a href=\"#c%zu\" class=\"%s\"><b>%s</b>", i, standing,
			assessment->mapping->controls[i].label);
		put_mark(out, standing);
		fputs("</a>\n", out);
	}
	fputs("</nav>\n", out);
}

static void put_controls(FILE *out, const struct assessment *assessment)
{
	fputs("<section id=\"controls\"><h2>Controls</h2><p class=\"dim\">Supported means that the "
	      "records support an assessment of the claim, for these sandboxes and this period. It "
	      "does not mean that a system meets the control. Each control shows its worst "
	      "sandbox.</p>\n"
	      "<table><thead><tr><th>Control<th>Standing<th>Claim and reasons</thead>\n",
	      out);
	for (size_t i = 0; i < assessment->mapping->count; i++) {
		const struct control *control = &assessment->mapping->controls[i];
		struct reasons reasons = assessment_reasons(assessment, i);

		fprintf(out, "<tr id=\"c%zu\"><td><b>%s</b> %s<br><small>%s</small><td>", i,
			control->label, control->title, control->framework);
		put_mark(out, standing_name(assessment_standing(assessment, i)));
		if (assessment->sandbox_count > 1)
			fprintf(out, "<br><small>%s of %s supported</small>",
				NUMBER(assessment->standings[i][SUPPORTED]),
				NUMBER(assessment->sandbox_count));
		fputs("<td><p><i>Claim:</i> ", out);
		put_prose(out, control->claim);
		fputs("</p><ul>\n", out);
		put_facts(out, assessment, reasons.against, true, "contradicted");
		put_facts(out, assessment, reasons.doubts, true, "no");
		put_facts(out, assessment, reasons.missing, false, "no");
		put_facts(out, assessment, reasons.support, true, "seen");
		fputs("</ul><small>", out);
		put_prose(out, control->limits);
		fputs("</small></tr>\n", out);
	}
	fputs("</table></section>\n", out);
}

/*
 * `columns` lists the headings, separated by "|". Each starts with a character for its kind: '
 * prose, _ a word, ` a workload's text, ! a badge, # the row's count, or > its record's number. The
 * last two consume no cell.
 */
static void put_row(FILE *out, const struct row *row, const char *columns)
{
	char *const *cell = row->cells;

	fputs("<tr>", out);
	for (const char *at = columns; at; at = strchr(at, '|'), at = at ? at + 1 : NULL) {
		if (*at == '#') {
			fprintf(out, "<td class=\"number\">%s",
				row->count ? NUMBER(row->count) : "");
		} else if (*at == '>') {
			fprintf(out, "<td class=\"number\">%" PRIu64, row->seq);
		} else if (*at == '!') {
			fputs("<td>", out);
			put_mark(out, *cell++);
		} else if (*at == '`') {
			put_within(out, "<td class=\"name\"><code>", *cell++, "</code>");
		} else {
			put_within(out, *at == '_' ? "<td class=\"word\">" : "<td>", *cell++, "");
		}
	}
	fputs("</tr>\n", out);
}

static void put_table(FILE *out, const struct table *table, const char *columns,
		      const char *if_empty)
{
	size_t shown = 0;

	VEC_EACH (row, &table->rows) {
		/* A grant that was never used has no record. */
		if (!row->seq)
			continue;
		for (const char *at = columns; !shown && at;
		     at = strchr(at, '|'), at = at ? at + 1 : NULL)
			fprintf(out, "%s<th%s>%.*s%s", at == columns ? "<table><thead><tr>" : "",
				strchr("#>", *at) ? " class=\"number\"" : "",
				(int)strcspn(at + 1, "|"), at + 1,
				strchr(at, '|') ? "" : "</thead>\n");
		put_row(out, row, columns);
		shown++;
	}
	if (shown)
		fputs("</table>\n", out);
	else
		fprintf(out, "<p>%s</p>\n", if_empty);
	if (table->omitted)
		fprintf(out,
			"<p><b>%s more %s no room here.</b> The CSV files and the policies have "
			"everything.</p>\n",
			NUMBER(table->omitted),
			one_or_many(table->omitted, "entry finds", "entries find"));
}

static void put_grants(FILE *out, const struct table *grants)
{
	size_t unused = 0;

	VEC_EACH (row, &grants->rows)
		unused += !row->seq;
	fprintf(out,
		"<section id=\"grants\"><h2>Granted against used</h2><p>%s of %s grants were used. "
		"Where several allow an operation, the last in the policy is credited.</p>\n",
		NUMBER(grants->rows.count - unused), NUMBER(grants->rows.count));
	put_table(out, grants, "`Grant|#Recorded uses|>First record", "No use was recorded.");
	if (unused)
		fputs("<h3>Granted and not used</h3><ul class=\"columns\">\n", out);
	VEC_EACH (row, &grants->rows)
		if (!row->seq)
			put_within(out, "<li><code>", row->cells[0], "</code></li>\n");
	fputs(unused ? "</ul></section>\n" : "</section>\n", out);
}

static void put_findings(FILE *out, const struct assessment *assessment)
{
	const struct table *tables = assessment->tables;

	fprintf(out,
		"<section id=\"denials\"><h2>Denials</h2><p class=\"dim\">The workloads' own. Left "
		"out are the probes', and %s that the policy or bailiff expects as harmless.</p>\n",
		NUMBER(assessment->counts.quiet));
	put_table(out, &tables[TABLE_DENIALS],
		  "`Sandbox|_Verdict|_Action|`Target|`Rule|#Times|>First record",
		  "None was recorded.");
	fputs("</section><section id=\"gaps\"><h2>Gaps</h2>\n", out);
	put_table(out, &tables[TABLE_GAPS], "`Sandbox|`What is missing|#Count|>First record",
		  "None. Each sandbox's records run from its start to its end, and no event was "
		  "reported lost.");
	fputs("</section><section id=\"probes\"><h2>Probes</h2><p class=\"dim\">Calls that bailiff "
	      "made inside the sandboxes, as the workload's user, against its own fixtures.</p>\n",
	      out);
	put_table(out, &tables[TABLE_PROBES],
		  "_Trial|_Expected|'The call|_The event|!Outcome|#Times|>First record",
		  "No sandbox was probed.");
	fputs("</section><section id=\"digests\"><h2>Digests and pins</h2>\n", out);
	put_table(out, &tables[TABLE_DIGESTS], "_Kind|`Name|`SHA-256|_Pin|#Times|>First record",
		  "None was recorded.");
	fputs("</section><section id=\"sandboxes\"><h2>Sandboxes</h2>\n", out);
	put_table(out, &tables[TABLE_SANDBOXES],
		  "`Name|`Command|`Policy|`Started|`Outcome|>First record", "");
	fputs("<h3>Writable paths that they share</h3>\n", out);
	put_table(out, &tables[TABLE_SHARED], "`Path|`Sandbox|`Shared with|>Record",
		  "None among these sandboxes. Containers' mounts are not examined.");
	fputs("<h3>Host</h3>\n", out);
	put_table(out, &tables[TABLE_HOSTS], "`Name|`Kernel|`Agent|`Hooks|#Starts|>First record",
		  "It is not on record.");
	fputs("</section>\n", out);
}

static void put_checking(FILE *out, const struct subject_matter *matter)
{
	AUTO_FREE char *fingerprint = public_key_fingerprint(matter->signer);

	fprintf(out,
		"<section id=\"verify\"><h2>How to verify</h2>\n<p>This page proves nothing by "
		"itself. Get <code>host.pub</code> from the host's operator by a way that you "
		"trust, not from this folder. The key that signed the log is <code>%s</code>. In "
		"this folder, run:</p>\n"
		"<pre>bailiff verify . --key /path/to/host.pub</pre>\n"
		"<p>That checks the signatures, that the %s records here are among the %s in the "
		"signed log, that none of these sandboxes' is missing, and that this page follows "
		"from them. Without bailiff, you can check that the host signed these files:</p>\n"
		"<pre>echo \"host $(cat /path/to/host.pub)\" &gt; /tmp/signers\n"
		"ssh-keygen -Y verify -f /tmp/signers -I host -n " SIGNATURE_NAMESPACE
		" -s " SIGNATURE_FILE " &lt; " SUMS_FILE "\nsha256sum -c " SUMS_FILE "</pre>\n"
		"<p>The kernel and root on the host are trusted. Root could sign another log; a "
		"checkpoint that you kept earlier shows that, with <code>--checkpoint</code>. The "
		"checkpoint here is:</p>\n<pre>",
		fingerprint, NUMBER(matter->assessment->records), NUMBER(matter->checkpoint->size));
	for (const char *at = matter->checkpoint->note; *at; at = strchr(at, '\n') + 1) {
		AUTO_FREE char *line = xmemdup(at, strcspn(at, "\n"));

		put_within(out, "", line, "\n");
	}
	fputs("</pre></section>\n", out);
}

void report_write(const struct subject_matter *matter, struct output *output)
{
	const struct assessment *assessment = matter->assessment;
	const struct timeline *timeline = &assessment->timeline;
	FILE *out = output_open(output, REPORT_FILE);

	fprintf(out,
		"<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
		"<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
		"style-src 'unsafe-inline'\">\n<meta name=\"viewport\" "
		"content=\"width=device-width\">\n"
		"<title>Sandbox evidence</title>\n<style>\n%s</style></head><body>\n"
		"<h1>Sandbox evidence</h1>\n<p class=\"dim\">%s %s, from %s to %s.<br>",
		embedded_style, NUMBER(assessment->sandbox_count),
		one_or_many(assessment->sandbox_count, "sandbox", "sandboxes"),
		TIME(timeline->first), TIME(timeline->last));
	put_within(out, "Selection: <code>", assessment->manifest->selection, "</code>. ");
	put_within(out, "Made by bailiff ", assessment->manifest->made_by, "");
	put_within(out, " at ", assessment->manifest->created, ".</p>\n");
	put_conclusion(out, assessment);
	put_controls(out, assessment);
	fputs("<section id=\"timeline\"><h2>Timeline</h2><p class=\"dim\">Operations in each "
	      "interval, in UTC. Each strip has its own scale.</p>\n",
	      out);
	chart_write(timeline, out);
	fputs("</section>\n", out);
	put_grants(out, &assessment->tables[TABLE_GRANTS]);
	put_findings(out, assessment);
	put_checking(out, matter);
	fputs("</body></html>\n", out);
	fclose(out);
}
