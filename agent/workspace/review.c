#include "workspace/review.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/file_time.h"
#include "base/text.h"
#include "control/client.h"
#include "event/fields.h"
#include "workspace/compare.h"
#include "workspace/conflicts.h"
#include "workspace/hold_back.h"
#include "workspace/image.h"
#include "workspace/judge.h"
#include "workspace/rights.h"
#include "workspace/stored.h"
#include "workspace/tree.h"

struct visit {
	struct sides sides;
	struct scan scan;
	int (*job)(struct sides *sides, const void *context, struct error *err);
	const void *context;
};

#define VISIT_INIT ((struct visit){ .sides = { .real = -1, .notes = -1 }, .scan = SCAN_INIT })

static void visit_clear(struct visit *visit)
{
	scan_clear(&visit->scan);
	close_descriptor(&visit->sides.notes);
}

static int visit_begin(const struct layer *layer, bool live, struct visit *visit, struct error *err)
{
	visit->sides.layer = layer;
	visit->sides.scan = &visit->scan;
	visit->sides.live = live;
	visit->sides.notes = tree_open(layer->dir, LAYER_NOTES, O_RDONLY | O_DIRECTORY);
	return visit->sides.notes < 0 ? fail_errno(err, "cannot open %s/" LAYER_NOTES, layer->path)
				      : 0;
}

static bool is_sealed(const struct layer *layer)
{
	return faccessat(layer->dir, LAYER_NOTES "/" CHANGES_FILE, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* One renamed directory can make the list far larger than the layer, on the log's disk. */
static int check_list_size(const struct sides *sides, struct error *err)
{
	const Bailiff__Layer *record = sides->layer->record;
	const struct file_change *change;
	uint64_t bytes = 0;

	if (!member_suffix(record->sandbox))
		return 0;
	MAP_EACH (change, &sides->list.changes)
		bytes += sizeof(*change) + strlen(change->path) + strlen(change->from ?: "");
	return bytes > record->disk_limit
		       ? fail(err,
			      "without sudo the list of a layer's changes may be no larger than "
			      "its limits.disk; discard it, and run again with a higher limit")
		       : 0;
}

static int find_changes(struct sides *sides, struct error *err)
{
	if (!sides->live && change_list_load(sides->notes, &sides->list, err) == 0)
		return 0;
	if (!sides->live && err->code != ENOENT)
		return -1;
	if (compare_sides(sides, err) < 0 || check_list_size(sides, err) < 0 ||
	    judge_changes(sides, err) < 0)
		return -1;
	return sides->live ? 0 : change_list_store(sides->notes, &sides->list, err);
}

static int do_job(void *context, struct error *err)
{
	struct visit *visit = context;
	struct sides *sides = &visit->sides;
	AUTO_CLOSE int real = open_no_links(sides->layer->directory, O_PATH | O_DIRECTORY);
	int result;

	if (real < 0)
		return fail_errno(err, "cannot open %s, which the layer lies over",
				  sides->layer->directory);
	sides->real = real;
	sides->exact_times = open_file_times_are_exact(real);
	result = find_changes(sides, err) < 0 ? -1 : visit->job(sides, visit->context, err);
	change_list_clear(&sides->list);
	change_list_clear(&sides->even_moves);
	return result;
}

static struct rights rights_of(const struct layer *layer)
{
	const Bailiff__Layer *record = layer->record;

	return (struct rights){ record->uid, record->gid, record->groups, record->n_groups,
				record->capabilities };
}

static int as_user(struct visit *visit, int (*job)(struct sides *, const void *, struct error *),
		   const void *context, struct error *err)
{
	struct rights rights = rights_of(visit->sides.layer);

	visit->job = job;
	visit->context = context;
	return rights_run(&rights, do_job, visit, err);
}

/* Without root the marks of overlayfs would seem absent, and the list would be wrong. */
static int scan_for(const struct layer *layer, struct visit *visit, struct error *err)
{
	if (geteuid() != 0 && !is_sealed(layer))
		return fail(err, "only root can list the changes of %s; use sudo", layer->path);
	return scan_layer(layer, &visit->scan, err);
}

static int tell_kept(struct sides *sides, const void *wanted, struct error *err)
{
	const char *name = sides->layer->record->sandbox;
	size_t count = map_count(&sides->list.changes);

	(void)err;
	if (!*(const bool *)wanted)
		return 0;
	warn("kept %zu change%s; see `bailiff diff %s`, then `bailiff apply %s` or `bailiff "
	     "discard "
	     "%s`",
	     count, plural(count), name, name, name);
	hold_back(sides);
	hold_back_tell(sides);
	return 0;
}

static int seal(struct layer *layer, bool tell, struct error *err)
{
	AUTO(visit_clear) struct visit visit = VISIT_INIT;
	Bailiff__Layer *latest =
		stored_read(layer->dir, LAYER_RECORD, &bailiff__layer__descriptor, err);
	int result;

	if (!latest)
		return -1;
	/* A reload may have added a policy. */
	bailiff__layer__free_unpacked(TAKE_AS(layer->record, latest), NULL);
	if (visit_begin(layer, false, &visit, err) < 0 || scan_for(layer, &visit, err) < 0)
		return -1;
	result = as_user(&visit, tell_kept, &tell, err);
	if (result == 0)
		old_names_remove(layer);
	layer->record->bytes = visit.scan.bytes;
	return result < 0 ? -1 : layer_save(layer, err);
}

int review_keep(struct layer *layer, struct error *err)
{
	return seal(layer, true, err);
}

struct showing {
	int (*show)(struct sides *, const void *, struct error *);
	const void *context;
};

static int show_changes(struct sides *sides, const void *context, struct error *err)
{
	const struct showing *showing = context;

	if (sides->list.steps.count)
		return fail(err,
			    "a `bailiff apply` of this layer was cut short; run it again to "
			    "finish it, or take it back with `bailiff discard %s`",
			    sides->layer->record->sandbox);
	if (conflicts_find(sides, err) < 0 || judge_secrets(sides, err) < 0)
		return -1;
	hold_back(sides);
	return showing->show(sides, showing->context, err);
}

int review_show(struct layer *layer, int (*show)(struct sides *, const void *, struct error *),
		const void *context, struct error *err)
{
	AUTO(visit_clear) struct visit visit = VISIT_INIT;
	bool live = !is_sealed(layer) && layer_is_live(layer);

	/* It holds no lock while it prints, since the output may wait in a pager. */
	if (!live && !is_sealed(layer) &&
	    (layer_lock(layer, err) < 0 || seal(layer, false, err) < 0))
		return -1;
	layer_unlock(layer);
	if (visit_begin(layer, live, &visit, err) < 0 || scan_for(layer, &visit, err) < 0)
		return -1;
	return as_user(&visit, show_changes, &(struct showing){ show, context }, err);
}

static int lock_ended(struct layer *layer, struct error *err)
{
	if (!layer_is_live(layer))
		return layer_lock(layer, err);
	error_set(err, EBUSY, "%s is still running; wait for it, or end it with `bailiff kill %s`",
		  layer->record->sandbox, layer->record->sandbox);
	return -1;
}

/* Has the agent record an `apply` that has been done, if there is one. Returns 1 if so. */
static int record_applied(const struct visit *visit, const char *state_dir, struct error *err)
{
	const Bailiff__Layer *record = visit->sides.layer->record;
	AUTO_MESSAGE Bailiff__Applied *noted =
		stored_read(visit->sides.notes, APPLIED_FILE, &bailiff__applied__descriptor, err);
	Bailiff__Applied applied = BAILIFF__APPLIED__INIT;
	Bailiff__ApplyRequest body = BAILIFF__APPLY_REQUEST__INIT;
	Bailiff__Request request = BAILIFF__REQUEST__INIT;
	AUTO_CLOSE int agent = -1;

	if (!noted)
		return err->code == ENOENT ? 0 : -1;
	applied.sandbox = record->sandbox;
	applied.sandbox_id = record->sandbox_id;
	applied.uid = record->uid;
	applied.changes = noted->changes;
	applied.paths = noted->paths;
	applied.n_paths = noted->n_paths;
	body.directory = record->directory;
	body.applied = &applied;
	request.kind_case = BAILIFF__REQUEST__KIND_RECORD_APPLY;
	request.record_apply = &body;
	agent = client_connect_or_start(state_dir, err);
	if (agent < 0 || client_call(agent, &request, NULL, err) < 0)
		return add_context(err, "the changes were applied, and the next apply or discard "
					"will try again to record that");
	warn("applied %" PRIu64 " change%s to %s", applied.changes, plural(applied.changes),
	     visit->sides.layer->directory);
	return unlinkat(visit->sides.notes, APPLIED_FILE, 0) < 0
		       ? fail_errno(err, "cannot remove " APPLIED_FILE " from the layer")
		       : 1;
}

static int resume(struct sides *sides, const void *context, struct error *err)
{
	(void)context;
	return apply_resume(sides, err);
}

static int apply(struct sides *sides, const void *request, struct error *err)
{
	return apply_changes(sides, request, err);
}

int review_apply(struct layer *layer, const char *state_dir, const struct apply_request *request,
		 struct error *err)
{
	AUTO(visit_clear) struct visit visit = VISIT_INIT;
	struct apply_request rest = *request;
	int agent, resumed, held;

	if (lock_ended(layer, err) < 0)
		return -1;
	/* Change nothing that could not be recorded. The user's process must not inherit this. */
	agent = client_connect_or_start(state_dir, err);
	if (agent < 0)
		return -1;
	close(agent);
	if (visit_begin(layer, false, &visit, err) < 0 || scan_for(layer, &visit, err) < 0 ||
	    as_user(&visit, resume, NULL, err) < 0 ||
	    (resumed = record_applied(&visit, state_dir, err)) < 0)
		return -1;
	rest.resumed = resumed;
	held = as_user(&visit, apply, &rest, err);
	if (held < 0 || record_applied(&visit, state_dir, err) < 0)
		return -1;
	return request->paths.count || held ? 0 : layer_drop(layer, err);
}

static int abandon(struct sides *sides, const void *context, struct error *err)
{
	(void)context;
	return apply_abandon(sides, err);
}

/* Whether an `apply` has left a stage in the real directory. */
static int has_stage(void *context, struct error *err)
{
	AUTO(change_list_clear) struct change_list list = { 0 };
	const struct sides *sides = context;

	if (change_list_load(sides->notes, &list, err) == 0)
		return list.stage != NULL;
	/* A damaged layer can still be dropped, which leaves any stage as it is. */
	if (err->code != ENOENT)
		warn("%s, so an `apply` that was cut short is not taken back", err->text);
	return 0;
}

int review_discard(struct layer *layer, const char *state_dir, struct error *err)
{
	AUTO(visit_clear) struct visit visit = VISIT_INIT;
	struct rights rights = rights_of(layer);
	int staged;

	if (lock_ended(layer, err) < 0 || visit_begin(layer, false, &visit, err) < 0 ||
	    (staged = rights_run(&rights, has_stage, &visit.sides, err)) < 0)
		return -1;
	if (staged && as_user(&visit, abandon, NULL, err) < 0)
		return add_context(err, "%s stays, since an `apply` has yet to be taken back",
				   layer->path);
	return record_applied(&visit, state_dir, err) < 0 ? -1 : layer_drop(layer, err);
}

int review_size(const struct layer *layer, uint64_t *out, struct error *err)
{
	AUTO(scan_clear) struct scan scan = SCAN_INIT;
	struct stat status;

	if (fstatat(layer->dir, LAYER_IMAGE, &status, 0) == 0)
		*out = status.st_blocks * 512;
	else if (layer->record->bytes || layer->record->disk_limit)
		*out = layer->record->bytes;
	else if (scan_layer(layer, &scan, err) == 0)
		*out = scan.bytes;
	else
		return -1;
	return 0;
}
