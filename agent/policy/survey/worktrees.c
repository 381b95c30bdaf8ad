/*
 * A git directory may hold working trees, as when `git worktree add main` is run in a bare
 * repository. A rule that opens $GIT_DIR is not meant to open those.
 */
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "policy/pattern.h"
#include "policy/survey/survey.h"

/* What linked worktrees share, by gitrepository-layout(5), with what gc, locks and git-lfs need. */
#define SHARED_ENTRIES                                                                             \
	"{branches,common,hooks,info,lfs,logs,lost-found,modules,objects,refs,reftable,remotes,"   \
	"rr-cache,svn,worktrees,HEAD,HEAD.lock,config,config.worktree,description,gc.log,"         \
	"gc.log.lock,gc.pid,gc.pid.lock,packed-refs,packed-refs.lock,packed-refs.new,shallow,"     \
	"shallow.lock,shallow_??????,index,sharedindex.*}"

/* `pointer` is a worktree's file `gitdir`, which names the `.git` in that tree. */
static char *tree_named_by(const struct survey *survey, const char *pointer)
{
	AUTO_CLOSE int fd = open_in_root(survey->policy->root, pointer);
	AUTO_FREE char *text = NULL, *path = NULL;
	struct error ignored;

	if (fd < 0 || read_all(fd, pointer, PATH_LIMIT + 2, &text, NULL, &ignored) < 0)
		return NULL;
	text[strcspn(text, "\r\n")] = '\0';
	path = xasprintf("%.*s%s", text[0] == '/' ? 0 : (int)(basename(pointer) - pointer), pointer,
			 text);
	*strrchr(path, '/') = '\0';
	return survey_resolve(survey, path);
}

static void find_inner_trees(const struct survey *survey, const char *git_dir,
			     struct strings *trees)
{
	AUTO(strings_clear) struct strings pointers = { 0 };

	survey_glob(survey, git_dir, "/worktrees/*/gitdir", &pointers);
	VEC_EACH (pointer, &pointers) {
		AUTO_FREE char *tree = tree_named_by(survey, *pointer);

		if (tree && path_is_within(tree, git_dir) && !is(tree, git_dir))
			strings_add(trees, tree);
	}
}

/* From inside, only git's own entries are open, so a tree that is added later is not. */
static void narrow(struct rule *rule, const struct strings *trees, const char *workdir)
{
	char **target = rule->targets.items;
	bool inside = false;

	VEC_EACH (tree, trees) {
		VEC_PUSH(&rule->excepts, pattern_escape(*tree));
		inside |= path_is_within(workdir, *tree);
	}
	if (inside)
		free(TAKE_AS(*target, xasprintf("%s/" SHARED_ENTRIES, *target)));
}

static bool opens_git_dir(const struct rule *rule, const char *pattern)
{
	return rule->kind == FILES_WRITE && rule->targets.count == 1 &&
	       is(rule->targets.items[0], pattern) &&
	       (strstr(rule->text, "$GIT_DIR") || strstr(rule->text, "${GIT_DIR}"));
}

void narrow_git_dir(struct survey *survey)
{
	AUTO_FREE char *git_dir = survey_resolve(survey, policy_var(survey->policy, "GIT_DIR"));
	AUTO_FREE char *workdir = survey_resolve(survey, policy_var(survey->policy, "WORKDIR"));
	AUTO_FREE char *pattern = git_dir ? pattern_escape(git_dir) : NULL;
	AUTO(strings_clear) struct strings trees = { 0 };

	if (!git_dir || !workdir)
		return;
	find_inner_trees(survey, git_dir, &trees);
	VEC_EACH (rule, &survey->policy->rules)
		if (opens_git_dir(rule, pattern))
			narrow(rule, &trees, workdir);
}
