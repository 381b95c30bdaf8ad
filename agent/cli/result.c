#include "cli/result.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "event/started.h"

int result_open(const char *path, struct result_file *out, struct error *err)
{
	AUTO_FREE char *folder = xstrdup(path);
	const char *slash = strrchr(path, '/');
	struct stat status;

	out->path = path;
	out->name = xstrdup(slash ? slash + 1 : path);
	out->dir = open(dirname(folder), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (out->dir < 0 || faccessat(out->dir, ".", W_OK, AT_EACCESS) < 0)
		return fail_errno(err, "cannot write the result to %s", path);
	if (!*out->name || (fstatat(out->dir, out->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
			    !S_ISREG(status.st_mode)))
		return fail(err, "--result %s is not a plain file; name one, or a new one", path);
	/* An earlier run's result must not pass for this one's, should this one fail. */
	if (unlinkat(out->dir, out->name, 0) < 0 && errno != ENOENT)
		return fail_errno(err, "cannot replace %s", path);
	return 0;
}

void result_close(struct result_file *file)
{
	close_descriptor(&file->dir);
	free(file->name);
	inventory_clear(&file->before);
	changes_clear(&file->changes);
}

json_t *result_of_outcome(const struct run_outcome *outcome, int status)
{
	const Bailiff__Resources resources = usage_record(&outcome->usage);
	const Bailiff__RecordedLimits limits = limits_record(&outcome->limits);
	const struct summary_ending ending = { status, outcome->status, outcome->wall_ms,
					       &resources };
	json_t *result =
		summary_result_json(&outcome->summary, outcome->sandbox_id, &ending, &limits);

	if (outcome->command_id)
		json_object_set_new(result, "command_id",
				    json_integer((json_int_t)outcome->command_id));
	return result;
}

static json_t *describe(const struct run_request *request, const struct run_outcome *outcome,
			const struct changes *changes, int status)
{
	json_t *result = result_of_outcome(outcome, status);

	json_object_set_new(result, "mode", json_string(mode_name(request->policy->audit_mode)));
	if (outcome->summary.changes_cut || changes->cut)
		json_object_set_new(result, "complete", json_false());
	json_object_set(result, "changed_files", changes->sure);
	json_object_set(result, "maybe_changed_files", changes->maybe);
	return result;
}

int result_write(struct result_file *file, const struct run_request *request,
		 const struct run_outcome *outcome, int status, struct error *err)
{
	struct changes_source source = { outcome->summary.touched, &file->before,
					 outcome->began_ns,        request->policy,
					 request->tables,          &request->workspace->view };
	AUTO(json_decref_auto) json_t *result = NULL;
	AUTO(user_clear) struct user invoker = { 0 };
	AUTO_FREE char *draft =
		xasprintf(".bailiff-result-%s-%" PRIu64, outcome->sandbox_id, outcome->command_id);
	FILE *out;
	int fd;

	if (user_invoker(&invoker, err) < 0)
		return -1;
	changes_find(&source, &file->changes);
	result = describe(request, outcome, &file->changes, status);
	fd = openat(file->dir, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	out = fd < 0 ? NULL : fdopen(fd, "w");
	if (!out)
		return fail_errno(err, "cannot write the result to %s", file->path);
	json_print(result, out);
	/* Some filesystems have no owners, so a failure here is only a warning. */
	if (fchown(fd, invoker.uid, invoker.gid) < 0)
		warn("%s stays root's", file->path);
	if ((ferror(out) | fclose(out)) || renameat(file->dir, draft, file->dir, file->name) < 0) {
		error_set_errno(err, "cannot write the result to %s", file->path);
		unlinkat(file->dir, draft, 0);
		return -1;
	}
	return 0;
}

void result_print_notes(const struct result_file *file)
{
	const struct digests *digests = &file->changes.digests;

	if (file->changes.cut)
		warn("the list of changed files in %s is not complete", file->path);
	if (digests->missing)
		warn("%s lacks the digest of %zu file%s, starting with %s", file->path,
		     digests->missing, plural(digests->missing), digests->why.text);
}
