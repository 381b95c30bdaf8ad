#include "run/view.h"

#include <fcntl.h>

#include "workspace/tree.h"

int view_take(struct view *view, pid_t pid, const char *directory, struct error *err)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/root%s", pid, directory);

	view->top = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (view->top < 0)
		return fail_errno(err, "cannot open the workload's %s", directory);
	view->directory = xstrdup(directory);
	return 0;
}

void view_clear(struct view *view)
{
	free(TAKE(view->directory));
	close_descriptor(&view->top);
}

bool view_covers(const struct view *view, const char *path)
{
	return view->directory && path_is_within(path, view->directory);
}

int view_open(const struct view *view, const char *path, int flags)
{
	const char *rest;

	if (!view_covers(view, path))
		return open_no_links(path, flags);
	rest = path_beneath(path, view->directory);
	return tree_open(view->top, *rest ? rest + 1 : ".", flags);
}

static bool have_same_contents(int one, int other)
{
	AUTO_CLOSE int first = tree_reopen(one), second = tree_reopen(other);

	return first >= 0 && second >= 0 && tree_same_contents(first, second) == 1;
}

bool view_is_as_beneath(const struct view *view, const char *path)
{
	AUTO_CLOSE int above = view_open(view, path, O_PATH);
	AUTO_CLOSE int beneath = open_no_links(path, O_PATH | O_NOFOLLOW);
	struct stat one, other;

	if (above < 0 || beneath < 0 || fstat(above, &one) < 0 || fstat(beneath, &other) < 0 ||
	    one.st_mode != other.st_mode || one.st_uid != other.st_uid ||
	    one.st_gid != other.st_gid || one.st_mtim.tv_sec != other.st_mtim.tv_sec ||
	    one.st_mtim.tv_nsec != other.st_mtim.tv_nsec)
		return false;
	if (!S_ISREG(one.st_mode) && !S_ISLNK(one.st_mode))
		return true;
	return one.st_size == other.st_size && have_same_contents(above, beneath);
}
