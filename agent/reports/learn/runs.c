#include "reports/learn/runs.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "base/file.h"
#include "base/progress.h"
#include "base/text.h"
#include "event/totals.h"
#include "log/query/lookup.h"
#include "log/query/reader.h"
#include "log/store/index.h"
#include "policy/load/recorded_defaults.h"
#include "policy/survey/visible_paths.h"
#include "reports/learn/made.h"
#include "reports/learn/recorded.h"
#include "secrets/redact.h"
#include "secrets/variables.h"

#define WARNING_LIMIT 20

struct pass {
	const struct run_choice *choice;
	const struct candidate_source *source;
	const struct run_visitor *visitor;
	struct coverage *coverage;
	json_t *live;             /* sandbox id -> its struct run */
	size_t started;           /* how many runs chosen by name have started */
	struct candidate *latest; /* kept for the next run, which is often alike */
	struct progress progress;
};

void run_choice_clear(struct run_choice *choice)
{
	strings_clear(&choice->names);
	strings_clear(&choice->labels);
	json_decref(TAKE(choice->ids));
}

static int explain(const char *state_dir, struct error *err)
{
	if (err->code == ENOENT)
		return fail(err,
			    "there is no log in %s; record a run first, with `bailiff run --audit`",
			    state_dir);
	if (err->code == EACCES || err->code == EPERM)
		return fail(err, "the log in %s is private to root, so try sudo", state_dir);
	return -1;
}

int runs_find(const char *state_dir, struct run_choice *choice, struct error *err)
{
	choice->ids = json_object();
	VEC_EACH (name, &choice->names) {
		struct found_sandbox found = { 0 };
		int result = log_find_sandbox(state_dir, *name, &found, err);

		if (result < 0)
			return explain(state_dir, err);
		if (!result)
			return fail(err, "no sandbox has the name or id \"%s\" in the log in %s",
				    *name, state_dir);
		if (name == choice->names.items || log_position_before(found.first, choice->from))
			choice->from = found.first;
		json_object_set_new_nocheck(choice->ids, found.id, json_true());
		free(found.id);
	}
	if (choice->labels.count)
		choice->from = (struct log_position){ 0 };
	return 0;
}

void coverage_warn(struct coverage *coverage, const char *format, ...)
{
	char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (coverage->warnings.count <= WARNING_LIMIT)
		strings_add(&coverage->warnings, coverage->warnings.count < WARNING_LIMIT
							 ? text
							 : "there are more warnings like these");
}

void coverage_clear(struct coverage *coverage)
{
	strings_clear(&coverage->warnings);
	*coverage = (struct coverage){ 0 };
}

static void candidate_release(struct candidate *candidate)
{
	if (!candidate || --candidate->users)
		return;
	policy_set_clear(&candidate->set);
	policy_free(candidate->policy);
	free(candidate->key);
	free(candidate);
}

/* Builds a cache key from everything that loading the policy for this run depends on. */
static char *candidate_key(const struct run *run, const json_t *defaults, const char *more)
{
	char *key = NULL;
	size_t size;
	FILE *out = open_memstream(&key, &size);

	if (!out)
		abort(); /* out of memory */
	json_dumpf(defaults, out, JSON_COMPACT);
	fprintf(out, "%d%s", run->launched, more ? more : "");
	VEC_EACH (var, &run->vars)
		fprintf(out, "v%zu:%s", strlen(*var), *var);
	VEC_EACH (name, &run->given)
		fprintf(out, "g%zu:%s", strlen(*name), *name);
	VEC_EACH (path, &run->visible_paths)
		fprintf(out, "k%zu:%s", strlen(*path), *path);
	fclose(out);
	return key;
}

static int blame_masked(const struct run *run, struct error *err)
{
	if (!strstr(err->text, "redacted"))
		return -1;
	return add_context(err,
			   "the log lacks the value of one of %s's variables; give it with --var",
			   run->name);
}

static bool has_masked(const struct strings *patterns)
{
	VEC_EACH (pattern, patterns)
		if (strstr(*pattern, "\\[redacted"))
			return true;
	return false;
}

static void note_masked_rules(struct coverage *coverage, const struct policy *policy)
{
	VEC_EACH (rule, &policy->rules)
		if (has_masked(&rule->excepts) ||
		    ((rule->kind == FILES_DENY || rule->kind == FILES_READ_ONLY ||
		      rule->kind == EXEC_DENY || rule->kind == TOOL_PROGRAMS) &&
		     has_masked(&rule->targets)))
			coverage->incomplete = true;
	VEC_EACH (tool, &policy->tools)
		note_masked_rules(coverage, tool->policy);
}

/*
 * Warns of masked variables. A deny that misses its path would go unnoticed, so that is incomplete.
 */
static void warn_of_masked(struct coverage *coverage, const struct run *run,
			   const struct policy *policy)
{
	VEC_EACH (var, &policy->vars)
		if (strstr(*var, REDACTED) && !assignment_is_of(*var, &policy->unstored_vars))
			coverage_warn(coverage,
				      "the log lacks the value of $%.*s in %s; give it with --var",
				      (int)strcspn(*var, "="), *var, run->name);
	note_masked_rules(coverage, policy);
}

/* Returns the source's text with the run's files.exempt appended, or NULL if none is needed. */
static char *with_exemptions(const struct candidate_source *source, const json_t *recorded)
{
	const json_t *exempt = recorded_get(recorded, rule_kind_name(FILES_EXEMPT));
	AUTO_FREE char *list = source->exempting ? json_dumps(exempt, JSON_COMPACT) : NULL;

	return list ? xasprintf("%s\nfiles: {exempt: %s}", source->text, list) : NULL;
}

static int choose_candidate(struct pass *pass, struct run *run, const Bailiff__SandboxStart *start,
			    const json_t *recorded, struct error *err)
{
	const struct strings rules = { start->rules, start->n_rules, 0 };
	AUTO(json_decref_auto) json_t *defaults = recorded_defaults_gather(recorded, &rules);
	AUTO_FREE char *longer = with_exemptions(pass->source, recorded);
	AUTO_FREE char *key = candidate_key(run, defaults, longer);
	struct policy_request request = pass->source->request;
	const char *text = longer ? longer : pass->source->text;
	struct candidate *fresh;

	if (!pass->latest || strcmp(pass->latest->key, key) != 0) {
		candidate_release(pass->latest);
		pass->latest = fresh = xcalloc(1, sizeof(*fresh));
		*fresh = (struct candidate){ .key = TAKE(key), .users = 1 };
		request.recorded_vars = &run->vars;
		request.recorded_given = &run->given;
		request.any_workdir = true;
		request.root = "/";
		request.past = defaults;
		if (policy_load_text(&request, text, text ? strlen(text) : 0, &fresh->policy, err) <
		    0)
			return blame_masked(run, err);
		warn_of_masked(pass->coverage, run, fresh->policy);
		if (run->launched)
			policy_set_visible_paths(fresh->policy, &run->visible_paths);
		if (policy_set_compile(fresh->policy, &fresh->set, err) < 0)
			return -1;
		fresh->tables = fresh->set.items->tables;
		fresh->requests = fresh->set.items->requests;
	}
	candidate_release(run->candidate);
	run->candidate = pass->latest;
	run->candidate->users++;
	return 0;
}

static bool has_labels(const Bailiff__SandboxStart *start, const struct strings *wanted)
{
	VEC_EACH (label, wanted)
		if (!start_has_label(start, *label))
			return false;
	return wanted->count;
}

static struct run *run_of(const json_t *entry)
{
	return (struct run *)(intptr_t)json_integer_value(entry);
}

/* Loads the candidate for a run, at its start and at each reload. */
static int take_policy(struct pass *pass, struct run *run, const Bailiff__SandboxStart *start,
		       json_t *recorded, struct error *err)
{
	if (recorded_is(recorded, "audit.files", "none") && !TAKE_AS(run->unaudited, true)) {
		pass->coverage->incomplete = true;
		coverage_warn(
			pass->coverage,
			"%s ran with \"audit.files: none\", so the files that it was allowed are "
			"not in the log",
			run->name);
	}
	if (choose_candidate(pass, run, start, recorded, err) < 0)
		return -1;
	binding_begin(&run->binding, &run->candidate->set, recorded);
	run->first_uses |= run->binding.traced && !recorded_is(recorded, "audit.files", "all");
	if (pass->visitor->begin)
		pass->visitor->begin(pass->visitor->context, run, recorded);
	return 0;
}

static int begin(struct pass *pass, const Bailiff__Event *event, struct error *err)
{
	const Bailiff__SandboxStart *start = event->start;
	bool named = json_object_get(pass->choice->ids, event->sandbox_id);
	AUTO(json_decref_auto) json_t *recorded = NULL;
	struct run *run;

	if (!named && !has_labels(start, &pass->choice->labels))
		return 0;
	if (!event_starts_sandbox(event)) {
		pass->coverage->incomplete = true;
		coverage_warn(pass->coverage,
			      "%s had these labels only from a later record, so what it did before "
			      "is left out; choose it with --sandbox",
			      event->sandbox);
	}
	pass->started += named;
	pass->coverage->runs++;
	run = xcalloc(1, sizeof(*run));
	run->name = xstrdup(event->sandbox);
	json_object_set_new_nocheck(pass->live, event->sandbox_id, json_integer((intptr_t)run));
	recorded = recorded_start(start, run);
	return take_policy(pass, run, start, recorded, err);
}

static void warn_of_tracing(struct coverage *coverage, const struct run *run)
{
	bool first_uses = run->first_uses && !run->unaudited && run->binding.started;

	coverage->incomplete |= first_uses || run->binding.guessed;
	if (first_uses)
		coverage_warn(
			coverage,
			"%s recorded each allowed file only for the first process that used "
			"it, so a new tool may need more; record with \"audit: {files: all}\"",
			run->name);
	if (run->binding.guessed)
		coverage_warn(coverage,
			      "%s has %" PRIu64 " operation%s of processes whose ancestry the log "
			      "lacks, which count as those of every new tool that had started",
			      run->name, run->binding.guessed, plural(run->binding.guessed));
}

static void finish(struct pass *pass, struct run *run, const Bailiff__SandboxEnd *end)
{
	struct coverage *coverage = pass->coverage;

	coverage->lost += run->lost;
	coverage->incomplete |= run->lost || run->lost_unknown || run->gap;
	if (run->lost)
		coverage_warn(coverage, "%s lost %" PRIu64 " event%s", run->name, run->lost,
			      plural(run->lost));
	if (run->lost_unknown)
		coverage_warn(coverage, "%s lost an unknown number of events", run->name);
	if (run->gap)
		coverage_warn(coverage, "%s had a gap in coverage, in which it may have done more",
			      run->name);
	if (!end)
		coverage_warn(coverage, "%s has not ended, so it may do more", run->name);
	else if (end->status)
		coverage_warn(coverage, "%s ended with status %d, so it may have stopped short",
			      run->name, end->status);
	warn_of_tracing(coverage, run);
	binding_clear(&run->binding);
	candidate_release(run->candidate);
	strings_clear(&run->vars);
	strings_clear(&run->given);
	strings_clear(&run->visible_paths);
	strings_clear(&run->search);
	secret_clear(&run->secrets);
	json_decref(run->made);
	free(run->name);
	free(run);
}

static void note_hole(struct run *run, const Bailiff__Event *event)
{
	if (event_is_coverage_gap(event))
		run->gap = true;
	else if (event->count)
		run->lost += event->count;
	else
		run->lost_unknown = true;
}

static int visit(struct pass *pass, const Bailiff__Event *event, struct error *err)
{
	struct run *run = run_of(json_object_get(pass->live, event->sandbox_id));
	struct operation operation;
	const char *id;
	json_t *entry;

	if (!*event->sandbox_id && event_is_coverage_gap(event))
		json_object_foreach (pass->live, id, entry)
			note_hole(run_of(entry), event);
	if (!run && event->start &&
	    (event_starts_sandbox(event) || has_labels(event->start, &pass->choice->labels)))
		return begin(pass, event, err);
	if (!run)
		return 0;
	if (event->start) {
		AUTO(json_decref_auto) json_t *recorded = recorded_reload(event->start, run);

		return take_policy(pass, run, event->start, recorded, err);
	}
	if (operation_read(event, &run->search, &operation)) {
		pass->coverage->operations += event->count;
		binding_follow(&run->binding, &run->candidate->set, &operation);
		made_follow(run, &operation);
		return pass->visitor->operation(pass->visitor->context, run, &operation, err);
	}
	if (event_is_hole(event)) {
		note_hole(run, event);
	} else if (event->end) {
		finish(pass, run, event->end);
		json_object_del(pass->live, event->sandbox_id);
	}
	return 0;
}

static void pass_clear(struct pass *pass)
{
	const char *id;
	json_t *entry;

	progress_end(&pass->progress);
	json_object_foreach (pass->live, id, entry)
		finish(pass, run_of(entry), NULL);
	json_decref(pass->live);
	candidate_release(pass->latest);
}

static bool is_over(const struct pass *pass)
{
	return !pass->choice->labels.count && !json_object_size(pass->live) &&
	       pass->started == json_object_size(pass->choice->ids);
}

int runs_read(const struct run_choice *choice, const struct candidate_source *source,
	      const struct run_visitor *visitor, struct coverage *out, struct error *err)
{
	const char *state = state_dir(source->request.state_dir);
	AUTO(log_reader_close_auto) struct log_reader *reader = NULL;
	AUTO(pass_clear)
	struct pass pass = { choice, source,        visitor,
			     out,    json_object(), .progress.label = "reading" };
	uint64_t segments = log_find_recent(state, 0).segment;
	const Bailiff__Event *event;
	int result;

	if (log_reader_open(state, &choice->from, &reader, err) < 0)
		return explain(state, err);
	while (!is_over(&pass) && (result = log_read(reader, &event, err)) != 0) {
		if (result < 0 && err->code != EBADMSG)
			return explain(state, err);
		if (result < 0) {
			out->incomplete = true;
			coverage_warn(out, "%.900s", err->text);
		} else if (visit(&pass, event, err) < 0) {
			return -1;
		}
		progress_update(&pass.progress, log_reader_position(reader).segment - 1, segments);
	}
	if (pass.started < json_object_size(choice->ids))
		return fail(err, "the log no longer has the start of every chosen run, which says "
				 "what its variables were; record the run again");
	return out->runs ? 0 : fail(err, "no sandbox in the log in %s has those labels", state);
}
