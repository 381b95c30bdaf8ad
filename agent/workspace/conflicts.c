#include "workspace/conflicts.h"

#include "workspace/tree.h"

static bool is_unchanged(const struct stamp *then, const struct stamp *now)
{
	if (S_ISDIR(then->mode))
		return then->mode == now->mode;
	return stamp_is_same(then, now) && then->changed == now->changed;
}

/* A file that was edited and then put back, as by `git stash`, has not changed. */
static bool is_as_before(const struct sides *sides, const struct file_change *change)
{
	uint8_t digest[SHA256_SIZE];

	if (is_unchanged(&change->before, &change->now))
		return true;
	return change->has_digest && change->now.mode == change->before.mode &&
	       change->now.size == change->before.size &&
	       sides_digest(sides, change->path, digest) &&
	       memcmp(digest, change->before_sha256, SHA256_SIZE) == 0;
}

/* Sets `clashes` if the directory that is to hold the file has gone. */
static int check_parent(const struct sides *sides, struct file_change *change, struct error *err)
{
	AUTO_FREE char *parent = tree_parent(change->path);
	const struct file_change *above = change_find(&sides->list, parent);
	struct stamp stamp;

	if (!change->mode || change->now.mode || (above && S_ISDIR(above->mode)))
		return 0;
	if (stamp_take(sides->real, parent, &stamp, err) < 0)
		return -1;
	change->clashes |= !S_ISDIR(stamp.mode);
	return 0;
}

/* A file that moved has its contents on the real side alone, so that must still have them. */
static int check_source(const struct sides *sides, struct file_change *change, struct error *err)
{
	const struct file_change *left = change_find(&sides->list, change->from);
	struct stamp source;

	if (!change->from || S_ISDIR(change->mode))
		return 0;
	if (stamp_take(sides->real, change->from, &source, err) < 0)
		return -1;
	/* The move has been made by other means, such as `git apply`. */
	if (!source.mode && mode_carried(change->now.mode) == change->mode &&
	    change->now.size == change->size)
		change->made_already = true;
	change->clashes |=
		left ? !is_as_before(sides, left) : !is_unchanged(&change->source, &source);
	return 0;
}

int conflicts_find(struct sides *sides, struct error *err)
{
	struct file_change *change;

	MAP_EACH (change, &sides->list.changes)
		if (stamp_take(sides->real, change->path, &change->now, err) < 0)
			return -1;
	MAP_EACH (change, &sides->list.changes) {
		int same = 0;

		change->clashes = change->conflict || !is_as_before(sides, change);
		if (change->clashes && (same = sides_agree(sides, change, &change->now, err)) < 0)
			return -1;
		change->made_already = same;
		if (check_parent(sides, change, err) < 0 || check_source(sides, change, err) < 0)
			return -1;
		change->clashes &= !change->made_already;
	}
	return 0;
}
