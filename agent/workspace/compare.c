#include "workspace/compare.h"

#include <errno.h>

#include "base/file_time.h"
#include "base/text.h"
#include "workspace/tree.h"

/* A directory as the workload sees it. */
struct place {
	const char *path;
	const struct upper_file *upper; /* or NULL */
	const char *lower;              /* the real directory that shows through it, or NULL */
	struct stamp real;              /* what the real side has at `path` */
	bool conflict;                  /* the real side has replaced it, or a directory above */
	bool stirred;                   /* the real side has added or removed a name there */
	bool moved_in; /* `real`, or a directory above, may have come from elsewhere */
	bool was_free; /* the real side is known to have had nothing at `path` at the start */
};

static bool is_late(const struct sides *sides, uint64_t time)
{
	return file_time_latest(time, sides->exact_times) > sides->layer->record->began;
}

static bool was_free(const struct sides *sides, const struct place *parent,
		     const struct file_change *change)
{
	const struct old_names *names = &sides->scan->old_names;

	if (old_names_have(names, change->path))
		return false;
	return parent->was_free || old_names_cover(names, parent->path) ||
	       (!change->before.mode && parent->real.mode && !is_late(sides, parent->real.changed));
}

/* A layer that is not to be kept has no names noted, since it is never applied. */
static bool may_have_gone(const struct sides *sides, const struct place *place,
			  const struct file_change *change)
{
	return sides->layer->record->keep && !change->before.mode && !place->was_free;
}

/*
 * No file is examined at the start, which would take as long as the directory is large. But every
 * change to a file moves its ctime, and nobody can set that back.
 */
static bool real_side_changed(const struct sides *sides, const struct place *parent,
			      const struct upper_file *upper, const struct file_change *change)
{
	const struct stamp *real = &change->before;

	/* The workload's copy has no real file beside it: one side removed or renamed that. */
	if (!real->mode)
		return upper && !S_ISDIR(upper->mode) && upper->original == ORIGINAL_IN_DOUBT &&
		       parent->stirred;
	/* The files in a directory that goes are each asked this for themselves. */
	if (S_ISDIR(real->mode) && !S_ISDIR(change->mode))
		return false;
	return is_late(sides, real->changed);
}

/*
 * Renaming a directory moves its ctime and its new parent's, but that of nothing in it. Adding a
 * name to each looks the same, so only the layer's copy of this very directory rules a move out. In
 * one that was born late, every name is late itself.
 */
static bool may_have_moved_in(const struct sides *sides, const struct place *parent,
			      const struct upper_file *upper, const struct stamp *real)
{
	return S_ISDIR(real->mode) && is_late(sides, real->changed) &&
	       is_late(sides, parent->real.changed) &&
	       !(real->born && is_late(sides, real->born)) &&
	       !(upper && upper->original_inode == real->inode);
}

/* Adds the change, with its own copy of `from`, unless the two sides are equal there. */
static int add(struct sides *sides, const struct file_change *found, struct error *err)
{
	int same = sides_agree(sides, found, &found->before, err);
	struct file_change *change;
	const char *path;

	if (same < 0 || (same && !found->from))
		return same < 0 ? -1 : 0;
	change = change_add(same ? &sides->even_moves : &sides->list, found->path);
	path = change->path;
	*change = *found;
	change->path = path;
	change->from = found->from ? xstrdup(found->from) : NULL;
	change->has_digest = !same && !sides->live && S_ISREG(change->before.mode) &&
			     change->before.size <= DIGEST_SIZE_LIMIT &&
			     sides_digest(sides, path, change->before_sha256);
	return 0;
}

/* The real directory that shows through `upper`, or NULL. `usual` is the one with its name. */
static char *lower_of(const struct place *parent, const struct upper_file *upper, const char *usual)
{
	if (upper && upper->opaque)
		return NULL;
	if (upper && upper->redirect && upper->redirect[0] == '/')
		return xstrdup(upper->redirect + 1);
	if (upper && upper->redirect && parent->lower)
		return tree_join(parent->lower, upper->redirect);
	return usual ? xstrdup(usual) : NULL;
}

static int compare_directory(struct sides *sides, const struct place *place, struct error *err);

static int compare_name(struct sides *sides, const struct place *parent, const char *name,
			struct error *err)
{
	AUTO_FREE char *path = tree_join(parent->path, name);
	AUTO_FREE char *usual = parent->lower ? tree_join(parent->lower, name) : NULL;
	const struct upper_file *upper =
		parent->upper ? map_find_text(&sides->scan->files, path) : NULL;
	AUTO_FREE char *lower =
		!upper || S_ISDIR(upper->mode) ? lower_of(parent, upper, usual) : NULL;
	struct file_change change = { .path = path };
	struct place place = { .path = path, .conflict = parent->conflict };
	struct stamp source = { 0 };

	if (!tree_path_is_sound(path) || (lower && !tree_path_is_sound(lower)))
		return fail(err, "the layer has a path that is too long, in %.600s", path);
	if (stamp_take(sides->real, path, &change.before, err) < 0 ||
	    (lower && stamp_take(sides->real, lower, &source, err) < 0))
		return -1;
	change.mode = mode_carried(upper ? upper->mode : source.mode);
	change.size = upper ? upper->size : source.size;
	if (source.mode && !is(lower, path) && (!upper || S_ISDIR(source.mode))) {
		change.from = lower;
		change.source = source;
	}
	if (upper && lower && upper->original != ORIGINAL_NONE)
		place.conflict |= !S_ISDIR(source.mode) ||
				  (upper->original_inode && upper->original_inode != source.inode);
	place.moved_in =
		parent->moved_in || may_have_moved_in(sides, parent, upper, &change.before);
	place.was_free = was_free(sides, parent, &change);
	change.conflict = place.conflict || (place.moved_in && change.before.mode) ||
			  may_have_gone(sides, &place, &change) ||
			  real_side_changed(sides, parent, upper, &change);
	if (add(sides, &change, err) < 0)
		return -1;
	if (!S_ISDIR(change.mode) && !S_ISDIR(change.before.mode))
		return 0;
	place.upper = upper && S_ISDIR(upper->mode) ? upper : NULL;
	place.lower = S_ISDIR(source.mode) ? lower : NULL;
	place.real = change.before;
	place.stirred = is_late(sides, place.lower ? source.changed : change.before.changed);
	return compare_directory(sides, &place, err);
}

static int add_names(const struct sides *sides, const char *path, struct strings *names,
		     struct error *err)
{
	return tree_list(sides->real, path, names) < 0
		       ? fail_errno(err, "cannot list %.600s in the real directory", path)
		       : 0;
}

static int compare_directory(struct sides *sides, const struct place *place, struct error *err)
{
	AUTO(strings_clear) struct strings names = { 0 };
	/* Where each side has made a directory of one name, neither has removed the other's files.
	 */
	bool both_made = place->upper && place->real.born && is_late(sides, place->real.born);

	if (place->upper)
		VEC_EACH (name, &place->upper->names)
			strings_add(&names, *name);
	if (!is(place->lower, place->path)) {
		if (place->lower && add_names(sides, place->lower, &names, err) < 0)
			return -1;
		if (S_ISDIR(place->real.mode) && !both_made &&
		    add_names(sides, place->path, &names, err) < 0)
			return -1;
	}
	VEC_EACH (name, &names)
		if (compare_name(sides, place, *name, err) < 0)
			return -1;
	return 0;
}

int compare_sides(struct sides *sides, struct error *err)
{
	struct place top = { ".", map_find_text(&sides->scan->files, "."), ".", .conflict = false };

	if (stamp_take(sides->real, ".", &top.real, err) < 0)
		return -1;
	top.stirred = is_late(sides, top.real.changed);
	top.moved_in = top.upper && top.upper->original_inode &&
		       top.upper->original_inode != top.real.inode;
	return compare_directory(sides, &top, err);
}
