#include "reports/evidence/bundle.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/user.h"

static const char *const folders[] = { "log", "policies" };

void bundle_clear(struct bundle *bundle)
{
	if (bundle->assessment.manifest)
		assessment_clear(&bundle->assessment);
	manifest_clear(&bundle->manifest);
	checkpoint_clear(&bundle->checkpoint);
	map_clear(&bundle->output.sums);
	strings_clear(&bundle->unchecked);
	strings_clear(&bundle->uncovered);
}

int bundle_derive(const char *dir, struct saved_checkpoints *saved, struct bundle *bundle,
		  struct error *err)
{
	struct subject_matter matter = { &bundle->assessment, &bundle->checkpoint,
					 &bundle->signer };
	struct proof_reading reading = { dir,   &bundle->checkpoint, &bundle->manifest.sandboxes,
					 saved, assessment_add,      &bundle->assessment };

	if (assessment_begin(&bundle->assessment, &bundle->manifest, &bundle->output, err) < 0 ||
	    proof_read(&reading, err) < 0)
		return -1;
	assessment_finish(&bundle->assessment);
	oscal_write(&matter, &bundle->output);
	report_write(&matter, &bundle->output);
	return 0;
}

static void put_text(struct output *output, const char *name, const char *text)
{
	output_put(output, name, text, strlen(text));
}

static int check_written(const struct bundle_request *request, const struct output *output,
			 struct error *err)
{
	errno = output->error;
	return errno ? fail_errno(err, "cannot write %s", request->out) : 0;
}

static void put_keys(struct bundle *bundle, const struct host_key *key)
{
	AUTO_FREE char *own = public_key_text(&key->public),
		       *logs = public_key_text(&bundle->signer);
	bool same = strcmp(own, logs) == 0;
	AUTO_FREE char *text =
		xasprintf("%s bailiff\n%s%s", own, same ? "" : logs, same ? "" : " bailiff\n");

	put_text(&bundle->output, KEY_FILE, text);
}

/* Writes the records, the manifest that lists them, and the checkpoint. */
static int put_records(struct bundle_request *request, struct bundle *bundle, char **manifest,
		       struct error *err)
{
	AUTO(public_keys_clear) struct public_keys keys = { 0 };
	AUTO(log_check_clear) struct log_check check = { .keys = &keys, .saved = &request->saved };
	AUTO(choice_clear) struct choice choice = { 0 };
	AUTO_FREE char *selection = selection_describe(&request->selection);
	struct output *output = &bundle->output;

	if (public_keys_of_host(request->state_dir, &keys, err) < 0 ||
	    choose_sandboxes(request->state_dir, &request->selection, &choice, err) < 0 ||
	    proof_write(request->state_dir, &choice, &check, output, err) < 0 ||
	    check_written(request, output, err) < 0)
		return -1;
	bundle->checkpoint = TAKE_AS(check.last, (struct checkpoint){ 0 });
	bundle->signer = check.signer;
	*manifest = manifest_format(selection, request->ssp, request->approvals, &choice.sandboxes);
	put_text(output, MANIFEST_FILE, *manifest);
	put_text(output, CHECKPOINT_FILE, bundle->checkpoint.note);
	return 0;
}

static int fill(struct bundle_request *request, const struct host_key *key, const char *draft,
		struct bundle *bundle, struct error *err)
{
	AUTO_FREE char *manifest = NULL, *sums = NULL, *signature = NULL;
	struct output *output = &bundle->output;

	if (put_records(request, bundle, &manifest, err) < 0 ||
	    manifest_parse(manifest, strlen(manifest), &bundle->manifest, err) < 0)
		return -1;
	free(TAKE(manifest));
	bundle->sender = key->public;
	put_keys(bundle, key);
	if (bundle_derive(draft, &request->saved, bundle, err) < 0)
		return -1;
	sums = sums_format(&output->sums);
	signature = signature_make(key, sums, strlen(sums));
	put_text(output, SUMS_FILE, sums);
	put_text(output, SIGNATURE_FILE, signature);
	return check_written(request, output, err);
}

/*
 * Under sudo, gives the bundle to the invoker. The folder goes last, to keep them out until then.
 */
static void hand_over(const struct output *output)
{
	AUTO(user_clear) struct user invoker = { 0 };
	struct error ignored;
	int failed = 0;
	const uint8_t *sum;

	if (user_invoker(&invoker, &ignored) < 0 || invoker.uid == geteuid())
		return;
	MAP_EACH (sum, &output->sums)
		failed |= fchownat(output->dir, map_key(sum), invoker.uid, invoker.gid,
				   AT_SYMLINK_NOFOLLOW);
	for (size_t i = 0; i < COUNT(folders); i++)
		failed |= fchownat(output->dir, folders[i], invoker.uid, invoker.gid,
				   AT_SYMLINK_NOFOLLOW);
	if (failed || fchown(output->dir, invoker.uid, invoker.gid) < 0)
		warn("the bundle stays root's");
}

static void discard(struct bundle *bundle, const char *draft)
{
	const struct output *output = &bundle->output;
	const uint8_t *sum;

	if (bundle->assessment.manifest)
		assessment_clear(&bundle->assessment);
	bundle->assessment.manifest = NULL;
	MAP_EACH (sum, &output->sums)
		unlinkat(output->dir, map_key(sum), 0);
	for (size_t i = 0; i < COUNT(folders); i++)
		unlinkat(output->dir, folders[i], AT_REMOVEDIR);
	rmdir(draft);
}

static int check_free(const char *out, struct error *err)
{
	AUTO(log_dir_close) struct log_dir dir = LOG_DIR_INIT;
	AUTO(strings_clear) struct strings names = { 0 };

	if (log_dir_open_path(out, &dir, err) < 0)
		return err->code == ENOENT ? 0 : -1;
	if (log_dir_list(&dir, &names, err) < 0)
		return -1;
	return names.count > 2 ? fail(err, "%s is not empty; name a new folder", out) : 0;
}

int bundle_make(struct bundle_request *request, struct bundle *bundle, struct error *err)
{
	AUTO(host_key_clear) struct host_key key = { 0 };
	AUTO_FREE char *out = realpath(request->out, NULL), *draft = NULL;
	AUTO_CLOSE int dir = -1;
	int result = 0;

	out = out ? out : xstrdup(request->out);
	for (size_t length = strlen(out); length > 1 && out[length - 1] == '/';)
		out[--length] = '\0';
	draft = xasprintf("%s.partial-XXXXXX", out);
	if (check_free(out, err) < 0 || host_key_load(request->state_dir, &key, err) < 0)
		return -1;
	if (!mkdtemp(draft) ||
	    (dir = open(draft, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)) < 0)
		return fail_errno(err, "cannot make a folder beside %s", out);
	bundle->output = (struct output){ .dir = dir };
	for (size_t i = 0; i < COUNT(folders) && result == 0; i++)
		if (mkdirat(dir, folders[i], 0755) < 0)
			result = fail_errno(err, "cannot write %s", out);
	if (result == 0)
		result = fill(request, &key, draft, bundle, err);
	if (result == 0 && rename(draft, out) < 0)
		result = fail_errno(err, "cannot put the bundle at %s", out);
	if (result < 0)
		discard(bundle, draft);
	else
		hand_over(&bundle->output);
	bundle->rederived = true;
	return result;
}
