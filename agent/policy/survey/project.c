#include "policy/survey/project.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/system_dirs.h"
#include "base/text.h"
#include "policy/survey/git_config.h"

#define FILE_LIMIT (4u << 20)
#define POINTER "gitdir: "

void project_clear(struct project *project)
{
	free(TAKE(project->top));
	free(TAKE(project->git_dir));
}

static char *path_from(const char *dir, const char *name)
{
	return name[0] == '/' ? xstrdup(name) : xasprintf("%s/%s", dir, name);
}

static char *parent_of(const char *path)
{
	const char *slash = strrchr(path, '/');

	return xmemdup(path, slash ? slash - path : 0);
}

/* A regular file's text, or "" if there is none. */
static char *text_of(const char *dir, const char *name)
{
	AUTO_FREE char *path = path_from(dir, name);
	AUTO_CLOSE int fd = open_in_root("/", path);
	struct error ignored;
	char *text;

	return fd < 0 || read_all(fd, path, FILE_LIMIT, &text, NULL, &ignored) < 0 ? xstrdup("")
										   : text;
}

static char *line_of(const char *dir, const char *name)
{
	char *text = text_of(dir, name);

	text[strcspn(text, "\r\n")] = '\0';
	return text;
}

static mode_t type_of(const char *dir, const char *name)
{
	AUTO_FREE char *path = path_from(dir, name);
	struct stat status;

	return lstat(path, &status) < 0 ? 0 : status.st_mode & S_IFMT;
}

static bool is_git_dir(const char *dir)
{
	return type_of(dir, "HEAD") && type_of(dir, "objects") && type_of(dir, "refs");
}

/* Whether `name`, from `dir`, leads to `place` through no link, which a workload could have made.
 */
static bool leads_to(const char *dir, const char *name, const char *place)
{
	AUTO_FREE char *path = path_from(dir, name);
	AUTO_CLOSE int fd = open_no_links(path, O_PATH | O_DIRECTORY);
	AUTO_FREE char *found = descriptor_path(fd);

	return fd >= 0 && same_file(found, place);
}

/* A linked worktree's own git directory is SHARED/worktrees/NAME, and names the worktree's `.git`.
 */
static char *shared_dir_of_worktree(const char *dir, const char *top)
{
	AUTO_FREE char *back = line_of(dir, "gitdir"), *tree = parent_of(back);
	AUTO_FREE char *worktrees = parent_of(dir), *shared = parent_of(worktrees);

	return *tree && is(basename(back), ".git") && leads_to(dir, tree, top) &&
			       is(basename(worktrees), "worktrees") && is_git_dir(shared)
		       ? TAKE(shared)
		       : NULL;
}

/* A submodule's git directory names its working tree in core.worktree. */
static bool has_working_tree(const char *dir, const char *top)
{
	AUTO(git_paths_clear) struct git_paths found = { 0 };
	AUTO_FREE char *text = text_of(dir, "config");

	git_config_read(text, &found);
	return found.worktrees.count && is_git_dir(dir) &&
	       leads_to(dir, found.worktrees.items[found.worktrees.count - 1], top);
}

char *project_git_dir_at(const char *top)
{
	AUTO_FREE char *dot_git = path_from(top, ".git"), *line = line_of(top, ".git");
	AUTO_FREE char *named = starts_with(line, POINTER) ? path_from(top, line + strlen(POINTER))
							   : xstrdup(dot_git);
	AUTO_FREE char *dir = realpath(named, NULL);

	if (type_of(top, ".git") == S_IFDIR)
		return is_git_dir(dot_git) ? TAKE(dot_git) : NULL;
	if (!dir)
		return NULL;
	return has_working_tree(dir, top) ? TAKE(dir) : shared_dir_of_worktree(dir, top);
}

/* A home, a system directory, or one that everybody shares, such as /tmp. */
static bool is_too_wide(const char *top, const struct stat *status, const char *home)
{
	AUTO_FREE char *refusal = workdir_refusal(top, home), *parent = parent_of(top);

	return refusal || is(parent, "/home") || status->st_mode & S_ISVTX;
}

/* Like git, it stops at another filesystem, and trusts no repository that a stranger has put above.
 */
static bool find_above(const char *workdir, const char *home, struct project *out)
{
	AUTO_FREE char *top = realpath(workdir, NULL);
	struct stat start, here, entry;

	if (!top || stat(top, &start) < 0)
		return false;
	for (; *top && stat(top, &here) == 0 && here.st_dev == start.st_dev;
	     *strrchr(top, '/') = '\0') {
		AUTO_FREE char *dot_git = path_from(top, ".git");

		if (lstat(dot_git, &entry) < 0)
			continue;
		if ((entry.st_uid && entry.st_uid != start.st_uid) || is_too_wide(top, &here, home))
			return false;
		out->git_dir = project_git_dir_at(top);
		out->top = out->git_dir ? TAKE(top) : NULL;
		return out->top;
	}
	return false;
}

/* Not its `.git`, which could be a link that a rule would follow. */
void project_none(const char *workdir, struct project *out)
{
	*out = (struct project){ xstrdup(workdir), xstrdup(workdir) };
}

void project_find(const char *workdir, const char *home, struct project *out)
{
	if (!find_above(workdir, home, out))
		project_none(workdir, out);
}
