#include "reports/attest/gate.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>

#include "base/digest.h"
#include "base/map.h"
#include "base/text.h"
#include "reports/attest/statement.h"

#define SAY(list, ...) VEC_PUSH(list, xasprintf(__VA_ARGS__))

DEFINE_AUTO(FTS, fts_close)

struct run {
	const char *name, *mode, *cause;
	json_int_t status, denied, trips, lost, gaps, failed_trials;
	json_t *subjects, *policies, *inputs, *touched, *command;
	struct map names;   /* of the files that it changed, to their entries */
	struct map digests; /* of those that it wrote */
};

static void run_clear(struct run *run)
{
	map_clear(&run->names);
	map_clear(&run->digests);
}

void demands_clear(struct demands *demands)
{
	strings_clear(&demands->subjects);
	strings_clear(&demands->policies);
}

int demands_add_policy(struct demands *demands, const char *digest, struct error *err)
{
	const char *hex = starts_with(digest, "sha256:") ? digest + strlen("sha256:") : digest;

	if (strlen(hex) != (size_t)2 * SHA256_SIZE || hex[strspn(hex, "0123456789abcdef")])
		return fail(err,
			    "--policy %.100s is not a policy's digest, which is 64 hex digits in "
			    "lower case; take the `policy_digest` of a run that you have reviewed",
			    digest);
	strings_add(&demands->policies, hex);
	return 0;
}

void gate_result_clear(struct gate_result *result)
{
	strings_clear(&result->faults);
	strings_clear(&result->notes);
}

static const char *text_at(const json_t *entry, const char *outer, const char *inner)
{
	const json_t *value = json_object_get(entry, outer);

	return json_string_value(inner ? json_object_get(value, inner) : value);
}

static void index_files(struct run *run, const json_t *list)
{
	json_t *entry;
	size_t i;

	json_array_foreach (list, i, entry) {
		const char *name = text_at(entry, "name", NULL);
		const char *digest = text_at(entry, "digest", "sha256");

		if (name)
			*(json_t **)map_add_text(&run->names, name, sizeof(entry)) = entry;
		if (digest && list == run->subjects)
			map_add_text(&run->digests, digest, 1);
	}
}

static int read_run(const json_t *statement, struct run *run, struct error *err)
{
	const char *type = text_at(statement, "predicateType", NULL);

	if (type && starts_with(type, PREDICATE_FAMILY) && !is(type, PREDICATE_TYPE))
		return fail(err,
			    "it is of the type %.60s, and this bailiff knows only " PREDICATE_TYPE
			    "; upgrade it",
			    type);
	if (!is(type, PREDICATE_TYPE) || !is(text_at(statement, "_type", NULL), STATEMENT_TYPE) ||
	    json_unpack((json_t *)statement, "{so s{ss ss ss sI sI sI sI sI s?I so so so so}}",
			"subject", &run->subjects, "predicate", "sandbox", &run->name, "mode",
			&run->mode, "cause", &run->cause, "status", &run->status, "denied",
			&run->denied, "trips", &run->trips, "lost", &run->lost, "gaps", &run->gaps,
			"failed_trials", &run->failed_trials, "policies", &run->policies, "inputs",
			&run->inputs, "touched", &run->touched, "command", &run->command) < 0 ||
	    !json_array_size(run->policies)) {
		error_set(err, EBADMSG, "its statement is not one about a run of bailiff's");
		return -1;
	}
	index_files(run, run->touched);
	index_files(run, run->subjects);
	return 0;
}

static void check_run(const struct run *run, bool clean, struct gate_result *out)
{
	/* A sandbox of `start` has no command, and `kill` is its usual end. */
	bool whole = is(run->cause, "exited") ||
		     (is(run->cause, "killed") && !json_array_size(run->command));

	if (!is(run->mode, "enforce"))
		SAY(&out->faults, "the run was in audit mode, so its policy was not enforced");
	if (run->lost)
		SAY(&out->faults, "%lld of the run's operations went unrecorded", run->lost);
	if (run->gaps)
		SAY(&out->faults, "the run's record has a gap, so its policy may not have been "
				  "enforced throughout");
	if (run->failed_trials)
		SAY(&out->faults, "the sandbox failed its probe, so its boundary is in doubt");
	if (!whole)
		SAY(&out->faults, "the run was cut short, and the cause is \"%s\"", run->cause);
	else if (json_array_size(run->command) && run->status > 128)
		SAY(&out->faults, "the run was cut short by signal %lld", run->status - 128);
	if (clean && run->denied)
		SAY(&out->faults, "%lld of the run's operations %s denied", run->denied,
		    run->denied == 1 ? "was" : "were");
	if (clean && run->trips)
		SAY(&out->faults, "the run set off a tripwire");
	if (!clean && (run->denied || run->trips))
		SAY(&out->notes, "Denials: %lld; tripwires: %lld. --clean would refuse the run.",
		    run->denied, run->trips);
	if (whole && json_array_size(run->command) && run->status)
		SAY(&out->notes, "Its command failed, with status %lld.", run->status);
}

static void check_policies(const struct run *run, const struct strings *wanted,
			   struct gate_result *out)
{
	json_t *policy;
	size_t i;

	json_array_foreach (run->policies, i, policy) {
		const char *digest = text_at(policy, "digest", "sha256") ?: "";
		bool found = false;

		VEC_EACH (one, wanted)
			found |= is(*one, digest);
		if (!wanted->count)
			SAY(&out->notes, "Its policy, %s, is not checked without --policy.",
			    digest);
		else if (!found)
			SAY(&out->faults, "the run %s another policy, %s",
			    i ? "was reloaded with" : "had", digest);
	}
}

static void note_inputs(const struct run *run, struct gate_result *out)
{
	json_t *input;
	size_t i, count = 0;

	json_array_foreach (run->inputs, i, input)
		count += !text_at(input, "digest", "sha256");
	if (count)
		SAY(&out->notes, "Inputs with no digest: %zu. The attestation says why.", count);
}

/* Finds the entry whose name is the longest end of the path. */
static const json_t *find_namesake(const struct run *run, const char *path)
{
	AUTO_FREE char *whole = realpath(path, NULL);
	AUTO_FREE char *escaped = whole ? text_escape(whole, strlen(whole)) : NULL;
	json_t **entry = escaped ? map_find_text(&run->names, escaped) : NULL;

	for (const char *at = escaped; !entry && at && (at = strchr(at, '/'));)
		entry = map_find_text(&run->names, ++at);
	return entry ? *entry : NULL;
}

/* A file may have any name, but not that of another of the run's files. */
static int check_file(const struct run *run, const char *path, struct gate_result *out,
		      struct error *err)
{
	const json_t *namesake = find_namesake(run, path);
	const char *doubt = text_at(namesake, "annotations", "doubt");
	uint8_t digest[SHA256_SIZE];
	AUTO_FREE char *hex = NULL;

	if (file_digest(AT_FDCWD, path, O_NOFOLLOW, digest, err) < 0)
		return -1;
	hex = text_hex(digest, sizeof(digest));
	if (doubt)
		SAY(&out->faults, "%s is not attested: %s", path, doubt);
	else if (namesake && !is(text_at(namesake, "digest", "sha256"), hex))
		SAY(&out->faults, "%s is not what the run wrote as %s", path,
		    text_at(namesake, "name", NULL));
	else if (!map_find_text(&run->digests, hex))
		SAY(&out->faults, "%s is no file that the run wrote", path);
	return 0;
}

static int check_subject(const struct run *run, char *top, struct gate_result *out,
			 struct error *err)
{
	AUTO(fts_close_auto)
	FTS *tree = fts_open((char *[]){ top, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
	size_t before = out->files;

	if (!tree)
		return fail_errno(err, "cannot read \"%s\"", top);
	for (const FTSENT *entry; (entry = fts_read(tree));) {
		if (entry->fts_info == FTS_D || entry->fts_info == FTS_DP)
			continue;
		errno = entry->fts_errno;
		if (errno)
			return fail_errno(err, "cannot read %s", entry->fts_path);
		out->files++;
		if (entry->fts_info != FTS_F)
			SAY(&out->faults, "%s is not a plain file, and only those are attested",
			    entry->fts_path);
		else if (check_file(run, entry->fts_path, out, err) < 0)
			return -1;
	}
	if (errno)
		return fail_errno(err, "cannot read %s", top);
	if (out->files == before)
		SAY(&out->faults, "%s holds no file", top);
	return 0;
}

int gate_check(const json_t *statement, const struct demands *demands, struct gate_result *out,
	       struct error *err)
{
	AUTO(run_clear) struct run run = { 0 };

	if (read_run(statement, &run, err) < 0)
		return -1;
	check_run(&run, demands->clean, out);
	check_policies(&run, &demands->policies, out);
	note_inputs(&run, out);
	if (!demands->subjects.count)
		SAY(&out->notes, "No file is checked without --subject.");
	VEC_EACH (path, &demands->subjects)
		if (check_subject(&run, *path, out, err) < 0)
			return -1;
	return 0;
}
