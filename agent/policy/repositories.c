/*
 * The files of a git repository that tell the user's next git command what to run. `core` has a
 * rule for any repository, but by following a repository's own pointers this finds the others, and
 * as a rule on one place it also keeps the repository from being moved aside.
 */
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "policy/defaults.h"
#include "policy/git_config.h"
#include "policy/layers.h"
#include "policy/survey.h"

/* Of the directories and configuration files that are looked at. */
#define VISIT_LIMIT 4096
/* Of pointers followed in a row, and of the directories in a submodule's name. */
#define DEPTH_LIMIT 32
#define FILE_LIMIT (4u << 20)

struct search {
	struct survey *survey;
	struct strings visited, patterns;
	unsigned depth;
	bool too_many;
};

static void search_clear(struct search *search)
{
	strings_clear(&search->visited);
	strings_clear(&search->patterns);
}

/* `name` as git takes it when it stands in `dir`. */
static char *path_from(const struct search *search, const char *dir, const char *name)
{
	const char *home = policy_var(search->survey->policy, "USER_HOME");

	if (home && strncmp(name, "~/", 2) == 0)
		return xasprintf("%s%s", home, name + 1);
	return name[0] == '/' ? xstrdup(name) : xasprintf("%s/%s", dir, name);
}

static void protect(struct search *search, const char *path)
{
	survey_protect(search->survey, path, &search->patterns);
}

/* The resolved path, unless it has been visited before or is not of that type. */
static char *visit(struct search *search, const char *path, unsigned type)
{
	AUTO_FREE char *real = survey_resolve(search->survey, path);

	if (!real || survey_type(search->survey, real) != type)
		return NULL;
	VEC_EACH (other, &search->visited)
		if (strcmp(*other, real) == 0)
			return NULL;
	search->too_many |= search->visited.count == VISIT_LIMIT || search->depth > DEPTH_LIMIT;
	if (search->too_many)
		return NULL;
	strings_add(&search->visited, real);
	return TAKE(real);
}

/* Protects a file, and returns its text if it has not been read before. */
static char *protect_and_read(struct search *search, const char *path)
{
	AUTO_FREE char *real = visit(search, path, S_IFREG);
	AUTO_CLOSE int fd = real ? open_in_root(search->survey->policy->root, real) : -1;
	struct error ignored;
	char *text = NULL;

	protect(search, path);
	search->too_many |= fd >= 0 && read_all(fd, real, FILE_LIMIT, &text, NULL, &ignored) < 0;
	return text;
}

/* A hook is often a link to a script that the repository tracks. */
static void protect_hooks(struct search *search, const char *path)
{
	AUTO_FREE char *real = visit(search, path, S_IFDIR);
	AUTO(strings_clear) struct strings hooks = { 0 };

	protect(search, path);
	if (real)
		survey_glob(search->survey, real, "/*", &hooks);
	VEC_EACH (hook, &hooks)
		if (survey_type(search->survey, *hook) == S_IFLNK)
			protect(search, *hook);
}

/* `*top` is the top of the working tree, which the configuration may say. */
static void protect_config(struct search *search, const char *path, const char *git_dir, char **top)
{
	AUTO_FREE char *text = protect_and_read(search, path);
	AUTO_FREE char *dir = xmemdup(path, strrchr(path, '/') - path);
	AUTO(git_paths_clear) struct git_paths paths = { 0 };

	git_config_read(text ? text : "", &paths);
	VEC_EACH (name, &paths.worktrees) {
		AUTO_FREE char *pointer = NULL;

		free(*top);
		*top = path_from(search, git_dir, *name);
		pointer = xasprintf("%s/.git", *top);
		if (survey_type(search->survey, pointer) == S_IFREG)
			protect(search, pointer);
	}
	VEC_EACH (name, &paths.hooks) {
		AUTO_FREE char *hooks = path_from(search, *top, *name);

		/* Hooks are turned off so, and the device must stay writable. */
		if (!path_is_within(hooks, "/dev/null"))
			protect_hooks(search, hooks);
	}
	search->depth++;
	VEC_EACH (name, &paths.includes) {
		AUTO_FREE char *included = path_from(search, dir, *name);

		protect_config(search, included, git_dir, top);
	}
	search->depth--;
}

static void protect_git_dir(struct search *search, const char *path, const char *top);

/* Protects a file that holds `lead` and the path of a git directory, and that directory. */
static void follow_pointer(struct search *search, const char *dir, const char *name,
			   const char *lead, const char *top)
{
	AUTO_FREE char *path = xasprintf("%s/%s", dir, name), *target = NULL;
	AUTO_FREE char *text = protect_and_read(search, path);

	if (!text || strncmp(text, lead, strlen(lead)) != 0)
		return;
	text[strcspn(text, "\r\n")] = '\0';
	target = path_from(search, dir, text + strlen(lead));
	protect_git_dir(search, target, top);
}

static bool has(const struct search *search, const char *dir, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/%s", dir, name);

	return survey_type(search->survey, path);
}

/* The git directories of submodules or of linked working trees. A name may hold slashes. */
static void protect_those_in(struct search *search, const char *path)
{
	AUTO_FREE char *real = visit(search, path, S_IFDIR);
	AUTO(strings_clear) struct strings entries = { 0 };

	if (real)
		survey_glob(search->survey, real, "/*", &entries);
	search->depth++;
	VEC_EACH (entry, &entries) {
		if (has(search, *entry, "HEAD"))
			protect_git_dir(search, *entry, NULL);
		else
			protect_those_in(search, *entry);
	}
	search->depth--;
}

/* `top` is NULL if the working tree is not known. */
static void protect_git_dir(struct search *search, const char *path, const char *top)
{
	static const char *const configs[] = { "config", "config.worktree" };
	static const char *const groups[] = { "modules", "worktrees" };
	AUTO_FREE char *dir = visit(search, path, S_IFDIR), *hooks = NULL, *tree = NULL;

	if (!dir)
		return;
	hooks = xasprintf("%s/hooks", path);
	protect_hooks(search, hooks);
	tree = xstrdup(top ? top : dir);
	search->depth++;
	for (size_t i = 0; i < COUNT(configs); i++) {
		AUTO_FREE char *config = xasprintf("%s/%s", dir, configs[i]);

		protect_config(search, config, dir, &tree);
	}
	follow_pointer(search, dir, "commondir", "", tree);
	for (size_t i = 0; i < COUNT(groups); i++) {
		AUTO_FREE char *group = xasprintf("%s/%s", dir, groups[i]);

		protect_those_in(search, group);
	}
	search->depth--;
}

static void protect_repository_at(struct search *search, const char *top)
{
	AUTO_FREE char *dot_git = xasprintf("%s/.git", top), *head = xasprintf("%s/HEAD", top);
	AUTO_FREE char *real = NULL;

	if (!survey_type(search->survey, dot_git)) {
		if (has(search, top, "HEAD") && has(search, top, "objects"))
			protect_git_dir(search, top, NULL);
		return;
	}
	real = survey_resolve(search->survey, dot_git);
	if (real && survey_type(search->survey, real) == S_IFDIR)
		protect_git_dir(search, dot_git, top);
	else
		follow_pointer(search, top, ".git", "gitdir: ", top);
	/* With .git spoilt and this file in place, git takes the top for a bare repository. */
	if (!survey_type(search->survey, head))
		protect(search, head);
}

static void protect_those_above(struct search *search, const char *place)
{
	AUTO_FREE char *dir = xstrdup(place);

	if (path_is_within(dir, "/proc") || !survey_may_write(search->survey, dir))
		return;
	for (; *dir && dir[1]; *strrchr(dir, '/') = '\0')
		if (survey_type(search->survey, dir) == S_IFDIR)
			protect_repository_at(search, dir);
}

int protect_repositories(struct survey *survey, struct error *err)
{
	AUTO_FREE char *workdir = survey_resolve(survey, policy_var(survey->policy, "WORKDIR"));
	AUTO(search_clear) struct search search = { .survey = survey };

	if (workdir)
		protect_those_above(&search, workdir);
	VEC_EACH (start, &survey->writable)
		if (!path_is_within(*start, "/dev") && !(workdir && strcmp(*start, workdir) == 0))
			protect_those_above(&search, *start);
	if (search.too_many)
		return fail(
			err,
			"cannot protect git's hooks and configuration: after %.600s they pass the "
			"limit of %d files and directories, %d deep, of 4 MiB each; prune the "
			"repository, or run in a copy without it",
			search.visited.items[search.visited.count - 1], VISIT_LIMIT, DEPTH_LIMIT);
	survey_add_rule(survey, FILES_READ_ONLY, ADDED_DEFAULT, GIT_FILES,
			"your next git command runs what they name, unconfined", &search.patterns);
	return 0;
}
