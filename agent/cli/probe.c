#include "cli/probe.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "cli/cli.h"
#include "control/table_cache.h"
#include "event/render.h"
#include "probe/probe.h"

static size_t count(const struct trials *trials, const char *outcome)
{
	size_t found = 0;

	for (size_t i = 0; i < trials->count; i++)
		found += strcmp(trial_outcome(&trials->items[i]), outcome) == 0;
	return found;
}

static void print_trial(const struct trial *trial, FILE *out)
{
	AUTO_FREE char *happened = trial_describe(trial);
	const char *outcome = trial_outcome(trial);
	bool loud = strcmp(outcome, "failed") == 0 && text_colour(out);

	fprintf(out, "%s%-7s%s  %-19s  %-10s  %s\n", loud ? "\033[1;31m" : "", outcome,
		loud ? "\033[0m" : "", trial->name, verdict_name(trial->expected), happened);
}

static json_t *trial_json(const struct trial *trial)
{
	AUTO_FREE char *happened = trial_describe(trial);
	json_t *item =
		json_pack("{ss ss ss ss ss si}", "trial", trial->name, "area", trial->area,
			  "outcome", trial_outcome(trial), "expected",
			  verdict_name(trial->expected), "detail", happened, "errno", trial->error);

	json_set_bytes(item, "target", trial->target, strlen(trial->target));
	if (trial->event_seq) {
		json_object_set_new(item, "event_seq", json_integer((json_int_t)trial->event_seq));
		json_object_set_new(item, "verdict", json_string(verdict_name(trial->verdict)));
		json_set_bytes(item, "rule", trial->rule, strlen(trial->rule));
	}
	return item;
}

static void print_json(const struct trials *trials)
{
	AUTO(json_decref_auto) json_t *list = json_array();

	for (size_t i = 0; i < trials->count; i++)
		json_array_append_new(list, trial_json(&trials->items[i]));
	json_print(list, stdout);
}

static void print_table(const struct trials *trials)
{
	printf("%-7s  %-19s  %-10s  %s\n", "OUTCOME", "TRIAL", "EXPECTED", "WHAT HAPPENED");
	for (size_t i = 0; i < trials->count; i++)
		print_trial(&trials->items[i], stdout);
	printf("\n%zu passed, %zu failed, %zu skipped\n", count(trials, "passed"),
	       count(trials, "failed"), count(trials, "skipped"));
}

/* For a probe that did not finish. */
static void print_sure_failures(const struct trials *trials)
{
	VEC_EACH (trial, trials)
		if (trial_surely_failed(trial))
			print_trial(trial, stderr);
}

int probe_before_start(const struct run_request *run, const char *sandbox_id, struct error *err)
{
	AUTO(trials_clear) struct trials trials = { 0 };
	AUTO(tables_free_auto) struct tables *tables = NULL;
	struct probe_request request = { run->state_dir, sandbox_id, run->policy, run->tables };
	bool asked = run->probing == BAILIFF__PROBING__ALWAYS;

	if (!run->tables && table_cache_consult(run->policy, &tables, err) < 0)
		return -1;
	request.tables = run->tables ?: tables;
	if (probe_sandbox(&request, &trials, err) < 0) {
		print_sure_failures(&trials);
		/* A workload that got the prober's number would have its denials taken for those.
		 */
		if (asked || trials.unended)
			return add_context(
				err, "the command was not started, since the probe did not finish");
		if (err->code != ESRCH)
			warn("the sandbox was not probed: %s", err->text);
		return 0;
	}
	for (size_t i = 0; i < trials.count; i++)
		if (strcmp(trial_outcome(&trials.items[i]), "failed") == 0)
			print_trial(&trials.items[i], stderr);
	if (count(&trials, "failed") && asked)
		return fail(err, "the command was not started, since its sandbox failed the probe");
	if (count(&trials, "failed"))
		warn("the sandbox failed its probe, so its boundary is in doubt; with --probe the "
		     "command would not start");
	else if (asked)
		warn("probed the sandbox: %zu trials passed, %zu skipped", count(&trials, "passed"),
		     count(&trials, "skipped"));
	return 0;
}

static int probe_main(const struct command *self, int argc, char **argv)
{
	AUTO(trials_clear) struct trials trials = { 0 };
	struct probe_request request = { 0 };
	struct error err;
	bool json;
	int status;

	if (!cli_lone_flag(self, argc, argv, "json", &json, 1, &status))
		return status;
	request.state_dir = cli_state_dir();
	request.sandbox = argv[optind];
	if (probe_sandbox(&request, &trials, &err) < 0) {
		print_sure_failures(&trials);
		status = cli_failure(self, &err);
		return err.code == ESRCH ? STATUS_NO : status;
	}
	(json ? print_json : print_table)(&trials);
	return count(&trials, "failed") ? STATUS_NO : STATUS_YES;
}

const struct command probe_command = {
	.name = "probe",
	.summary = "Test a live sandbox's boundary, and record the results",
	.usage = "[--json] NAME",
	.help = "  --json  print an array, with an object for each trial\n"
		"\n"
		"Exits with 1 if a trial failed, or if there is no such sandbox.\n",
	.main = probe_main,
};
