#include "workspace/sides.h"

#include <errno.h>

#include "workspace/tree.h"

int sides_open_new(const struct sides *sides, const struct file_change *change)
{
	return change->from ? tree_open_contents(sides->real, change->from)
			    : scan_open(sides->scan, change->path);
}

int sides_agree(const struct sides *sides, const struct file_change *change,
		const struct stamp *real, struct error *err)
{
	AUTO_CLOSE int ours = -1, theirs = -1;
	int same;

	if (mode_carried(real->mode) != change->mode)
		return 0;
	if (!mode_has_contents(change->mode))
		return 1;
	if (real->size != change->size)
		return 0;
	ours = sides_open_new(sides, change);
	theirs = ours < 0 ? -1 : tree_open_contents(sides->real, change->path);
	/* What cannot be read counts as different. */
	if (theirs < 0 && (errno == EACCES || errno == ESTALE || tree_is_missing(errno)))
		return 0;
	same = theirs < 0 ? -1 : tree_same_contents(ours, theirs);
	return same < 0 ? fail_errno(err, "cannot compare %.600s", change->path) : same;
}

bool sides_digest(const struct sides *sides, const char *path, uint8_t out[SHA256_SIZE])
{
	AUTO_CLOSE int fd = tree_open_contents(sides->real, path);
	struct error ignored;

	return fd >= 0 && open_file_digest(fd, path, out, &ignored) == 0;
}
