#include "workspace/layer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/wait.h"
#include "control/control.h"
#include "control/rules.h"
#include "event/fields.h"
#include "host/cgroup.h"
#include "policy/units.h"
#include "workspace/stored.h"
#include "workspace/tree.h"

#define FORMAT_VERSION 1
#define KEPT ".kept"
#define TEMPORARY ".temp"
#define LOCK_NOTICE_SECONDS 3
#define MEBIBYTE (UINT64_C(1) << 20)
/* Of the free space. */
#define DEFAULT_DISK_PERCENT 25

void layer_close(struct layer *layer)
{
	/* A child may have inherited the descriptor, and with it the lock. */
	layer_unlock(layer);
	message_free_auto(&layer->record);
	free(layer->path);
	free(layer->directory);
	close_descriptor(&layer->dir);
	*layer = LAYER_INIT;
}

void layers_found_clear(struct layers_found *list)
{
	VEC_EACH (layer, list)
		layer_close(layer);
	free(list->items);
}

static char *path_of(const char *state_dir, const char *name, const char *suffix)
{
	AUTO_FREE char *path = xasprintf("%s/" LAYERS "/%s%s", state_dir, name, suffix);

	return absolute_path(path);
}

static int open_dir(struct layer *layer, struct error *err)
{
	layer->dir = open(layer->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return layer->dir < 0 ? fail_errno(err, "cannot open the layer %s", layer->path) : 0;
}

/* Renames the layer within its folder, where the new name must be free. */
static int rename_to(struct layer *layer, const char *name, const char *suffix)
{
	int length = (int)(basename(layer->path) - layer->path);
	AUTO_FREE char *path = xasprintf("%.*s%s%s", length, layer->path, name, suffix);

	if (strcmp(path, layer->path) != 0 && rename(layer->path, path) < 0)
		return -1;
	free(layer->path);
	layer->path = TAKE(path);
	return 0;
}

static void add_policy(Bailiff__Layer *record, const struct policy *policy)
{
	record->policies =
		xreallocarray(record->policies, record->n_policies + 1, sizeof(*record->policies));
	record->policies[record->n_policies++] = rules_of_policy(policy);
}

static Bailiff__Layer *new_record(const struct layer_request *request)
{
	const struct group_ids *groups = &request->user->groups;
	Bailiff__Layer *record = xcalloc(1, sizeof(*record));

	bailiff__layer__init(record);
	record->version = FORMAT_VERSION;
	record->sandbox = xstrdup(request->name);
	record->sandbox_id = xstrdup(request->sandbox_id);
	record->directory = field_of(xstrdup(request->directory));
	record->keep = request->policy->workspace == WORKSPACE_KEEP;
	record->began = time_now_ns();
	record->uid = request->user->uid;
	record->gid = request->user->gid;
	record->groups = xcalloc(groups->count + 1, sizeof(*record->groups));
	VEC_EACH (group, groups)
		record->groups[record->n_groups++] = *group;
	record->capabilities = policy_capabilities(request->policy);
	add_policy(record, request->policy);
	return record;
}

int layer_save(const struct layer *layer, struct error *err)
{
	return stored_write(layer->dir, LAYER_RECORD, &layer->record->base, layer->record->keep,
			    err) < 0
		       ? add_context(err, "%s", layer->path)
		       : 0;
}

static int choose_size(struct layer *layer, uint64_t asked, struct error *err)
{
	struct statvfs disk;
	uint64_t share;

	if (asked) {
		layer->record->disk_limit = asked == QUANTITY_NONE ? 0 : asked;
		return 0;
	}
	if (fstatvfs(layer->dir, &disk) < 0)
		return fail_errno(err, "cannot find the free space at %s", layer->path);
	share = (uint64_t)disk.f_bavail * disk.f_frsize / 100 * DEFAULT_DISK_PERCENT / MEBIBYTE;
	if (!share)
		return fail(err, "the disk that holds %s is too full for a layer", layer->path);
	layer->record->disk_limit = MIN(share * MEBIBYTE, DEFAULT_DISK_LIMIT);
	return 0;
}

static int furnish(struct layer *layer, struct error *err)
{
	const Bailiff__Layer *record = layer->record;

	if (flock(layer->dir, LOCK_EX) < 0 || mkdirat(layer->dir, LAYER_NOTES, 0700) < 0 ||
	    fchownat(layer->dir, LAYER_NOTES, record->uid, record->gid, 0) < 0)
		return fail_errno(err, "cannot make the layer %s", layer->path);
	if (layer_save(layer, err) < 0)
		return -1;
	/* It gets the name of a kept layer only once it is whole. */
	if (record->keep && rename_to(layer, record->sandbox, KEPT) < 0)
		return fail_errno(err, "cannot name the layer %s", layer->path);
	return 0;
}

int layer_create(const struct layer_request *request, struct layer *out, struct error *err)
{
	AUTO_FREE char *folder = path_of(request->state_dir, "", "");
	AUTO_FREE char *namesake = path_of(request->state_dir, request->name, KEPT);
	AUTO(layer_close) struct layer layer = LAYER_INIT;
	struct error ignored;

	if (access(namesake, F_OK) == 0)
		return fail(
			err,
			"an earlier sandbox named \"%s\" has a kept layer; pick another --name, "
			"or first run `bailiff apply %s` or `bailiff discard %s`",
			request->name, request->name, request->name);
	layer.path = path_of(request->state_dir, request->sandbox_id, TEMPORARY);
	layer.directory = xstrdup(request->directory);
	layer.record = new_record(request);
	layer.member = request->policy->for_member ? request->user : NULL;
	layer.git_dirs = request->git_dirs;
	if (make_dirs(folder, 0700, err) < 0 || make_dirs(layer.path, 0700, err) < 0 ||
	    open_dir(&layer, err) < 0)
		return -1;
	if (choose_size(&layer, request->policy->limits.disk_bytes, err) < 0 ||
	    furnish(&layer, err) < 0) {
		layer_drop(&layer, &ignored);
		return -1;
	}
	*out = TAKE_AS(layer, LAYER_INIT);
	return 0;
}

static bool is_id(const char *text)
{
	return *text && !text[strspn(text, "0123456789abcdef")];
}

static int open_path(const char *path, struct layer *out, struct error *err)
{
	AUTO(layer_close) struct layer layer = LAYER_INIT;

	layer.path = xstrdup(path);
	if (open_dir(&layer, err) < 0)
		return -1;
	layer.record = stored_read(layer.dir, LAYER_RECORD, &bailiff__layer__descriptor, err);
	if (!layer.record)
		return add_context(err, "%s", path);
	if (layer.record->version > FORMAT_VERSION)
		return fail(err, "%s is a layer of version %u, which needs a later bailiff", path,
			    layer.record->version);
	layer.directory = field_text(layer.record->directory);
	if (!layer.record->version || layer.directory[0] != '/' ||
	    !is_id(layer.record->sandbox_id) ||
	    sandbox_full_name_check(layer.record->sandbox, err) < 0)
		return fail(err, "%s/" LAYER_RECORD " is damaged", path);
	*out = TAKE_AS(layer, LAYER_INIT);
	return 0;
}

/* Adds the paths of the layers whose names end so. */
static int find(const char *state_dir, const char *suffix, struct strings *paths, struct error *err)
{
	AUTO_FREE char *folder = path_of(state_dir, "", "");
	AUTO(strings_clear) struct strings names = { 0 };
	AUTO_CLOSE int dir = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (dir < 0 && errno == ENOENT)
		return 0;
	if (dir < 0 || tree_list(dir, ".", &names) < 0)
		return fail_errno(err, "cannot list %s", folder);
	VEC_EACH (name, &names)
		if (is(strrchr(*name, '.'), suffix))
			VEC_PUSH(paths, path_of(state_dir, *name, ""));
	return 0;
}

int layer_open(const char *state_dir, const char *name, struct layer *out, struct error *err)
{
	AUTO_FREE char *kept = path_of(state_dir, name, KEPT);
	AUTO(strings_clear) struct strings paths = { 0 };

	if (sandbox_full_name_check(name, err) < 0)
		return -1;
	if (access(kept, F_OK) == 0)
		return open_path(kept, out, err);
	if (find(state_dir, TEMPORARY, &paths, err) < 0 ||
	    (is_id(name) && find(state_dir, KEPT, &paths, err) < 0))
		return -1;
	VEC_EACH (path, &paths) {
		if (open_path(*path, out, err) < 0)
			continue;
		if ((is(out->record->sandbox, name) || is(out->record->sandbox_id, name)) &&
		    (is(strrchr(*path, '.'), KEPT) || layer_is_live(out)))
			return 0;
		layer_close(out);
	}
	return layer_fail_missing(name, err);
}

int layer_fail_missing(const char *name, struct error *err)
{
	error_set(err, ESRCH,
		  "no sandbox named \"%s\" has a layer; `bailiff ps --layers` lists the kept ones, "
		  "and --workspace keep makes one",
		  name);
	return -1;
}

static int by_age(const void *left, const void *right)
{
	const struct layer *one = left, *other = right;

	return (one->record->began > other->record->began) -
	       (one->record->began < other->record->began);
}

int layer_list(const char *state_dir, struct layers_found *out, struct error *err)
{
	AUTO(strings_clear) struct strings paths = { 0 };

	if (find(state_dir, KEPT, &paths, err) < 0)
		return -1;
	tree_allow_descriptors();
	VEC_EACH (path, &paths) {
		struct layer layer;

		if (open_path(*path, &layer, err) == 0)
			VEC_PUSH(out, layer);
		else if (access(*path, F_OK) == 0)
			error_print(err);
	}
	if (out->count)
		qsort(out->items, out->count, sizeof(*out->items), by_age);
	return 0;
}

int layer_list_members(const char *state_dir, uid_t member, struct layers_found *out,
		       struct error *err)
{
	AUTO(strings_clear) struct strings paths = { 0 };

	/* In this order, one that is being dropped cannot slip through. */
	if (find(state_dir, KEPT, &paths, err) < 0 || find(state_dir, TEMPORARY, &paths, err) < 0)
		return -1;
	VEC_EACH (path, &paths) {
		AUTO_FREE char *name =
			xmemdup(basename(*path), strrchr(*path, '.') - basename(*path));
		AUTO(layer_close) struct layer layer = LAYER_INIT;
		bool kept = is(strrchr(*path, '.'), KEPT);

		if (kept && !sandbox_is_members(name, member))
			continue;
		/* A temporary one that is half made, half removed or damaged may be anyone's. */
		if (open_path(*path, &layer, err) < 0 && err->code != ENOENT && (kept || err->code))
			return -1;
		if (layer.record && sandbox_is_members(layer.record->sandbox, member))
			VEC_PUSH(out, TAKE_AS(layer, LAYER_INIT));
	}
	if (out->count)
		qsort(out->items, out->count, sizeof(*out->items), by_age);
	return 0;
}

int layer_add_policy(const char *state_dir, const char *name, const struct policy *policy,
		     struct error *err)
{
	AUTO(layer_close) struct layer layer = LAYER_INIT;

	if (layer_open(state_dir, name, &layer, err) < 0)
		return err->code == ESRCH ? 0 : -1;
	/* It may be that of an earlier sandbox with the same name. */
	if (!layer_is_live(&layer))
		return 0;
	add_policy(layer.record, policy);
	return layer_save(&layer, err);
}

bool layer_is_live(const struct layer *layer)
{
	AUTO_FREE char *cgroup = NULL;
	struct error ignored;

	return cgroup_path(layer->record->sandbox_id, &cgroup, &ignored) == 0 &&
	       cgroup_id(cgroup) && !cgroup_is_empty(cgroup);
}

int layer_lock(struct layer *layer, struct error *err)
{
	struct wait wait = { .what = "another bailiff to finish with the layer",
			     .notice_seconds = LOCK_NOTICE_SECONDS };

	while (flock(layer->dir, LOCK_EX | LOCK_NB) < 0) {
		if (errno != EWOULDBLOCK)
			return fail_errno(err, "cannot lock %s", layer->path);
		if (wait_for_fd(&wait, -1, 0, err) < 0)
			return -1;
	}
	if (tree_is_at(layer->dir, layer->path))
		return 0;
	error_set(err, ESRCH, "the layer of %s has just been dropped", layer->record->sandbox);
	return -1;
}

void layer_unlock(const struct layer *layer)
{
	if (layer->dir >= 0)
		flock(layer->dir, LOCK_UN);
}

int layer_drop(struct layer *layer, struct error *err)
{
	/* Under this name, whatever a crash leaves of it is swept away. */
	if (rename_to(layer, layer->record->sandbox_id, TEMPORARY) < 0 ||
	    tree_remove(AT_FDCWD, layer->path) < 0)
		return fail_errno(err, "cannot remove the layer %s", layer->path);
	return 0;
}

void layers_find_temporary(const char *state_dir, const char *sandbox_id, struct strings *paths)
{
	AUTO_FREE char *path = sandbox_id ? path_of(state_dir, sandbox_id, TEMPORARY) : NULL;
	struct error err;

	if (path && access(path, F_OK) == 0)
		strings_add(paths, path);
	if (!path && find(state_dir, TEMPORARY, paths, &err) < 0)
		error_print(&err);
}

void layer_sweep(const char *path)
{
	AUTO_FREE char *id = xmemdup(basename(path), strcspn(basename(path), ".")), *cgroup = NULL;
	AUTO_CLOSE int dir = -1;
	struct error ignored;

	/* A sandbox's cgroup is made before its layer, and removed only after its end. */
	if (cgroup_path(id, &cgroup, &ignored) < 0 || cgroup_id(cgroup))
		return;
	dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (dir >= 0 && TEMP_FAILURE_RETRY(flock(dir, LOCK_EX)) == 0 &&
	    tree_remove(AT_FDCWD, path) < 0)
		warn("cannot remove the layer %s: %s", path, strerror(errno));
}
