#include "workspace/plan.h"

#include <errno.h>
#include <fcntl.h>

#include "base/text.h"
#include "workspace/steps.h"
#include "workspace/tree.h"

#define STEP(kind) BAILIFF__STEP__KIND__##kind
#define TO_CHANGE_NAMES (S_IWUSR | S_IXUSR)

struct planner {
	struct sides *sides;
	int stage;
	VEC(const struct file_change *) changes;
	struct map linked; /* from the inode of a file with several names to its step */
	struct map modes;  /* from a directory's path to a struct last_mode */
	struct map paths;  /* from the inode of a real file that is changed to its path */
};

/* A directory whose mode is set only after every name in it. */
struct last_mode {
	mode_t meanwhile, last;
};

static void planner_clear(struct planner *planner)
{
	free(planner->changes.items);
	map_clear(&planner->linked);
	map_clear(&planner->modes);
	map_clear(&planner->paths);
}

static void add_step(struct planner *planner, Bailiff__Step__Kind kind, const char *path,
		     struct stamp before, struct stamp after)
{
	VEC_PUSH(&planner->sides->list.steps, (struct step){ kind, xstrdup(path), before, after });
}

static struct stamp with_mode(mode_t mode)
{
	return (struct stamp){ .mode = mode };
}

/* Opens up a read-only directory of the user's own, as the workload must have done. */
static int unlock(struct planner *planner, const char *path, struct error *err)
{
	AUTO_CLOSE int fd = -1;
	struct last_mode *modes;
	struct stat status;

	if (is(path, ".") || map_find_text(&planner->modes, path))
		return 0;
	modes = map_add_text(&planner->modes, path, sizeof(*modes));
	fd = tree_open(planner->sides->real, path, O_PATH | O_DIRECTORY);
	if (fd < 0 && tree_is_missing(errno))
		return 0;
	if (fd < 0 || fstat(fd, &status) < 0)
		return fail_errno(err, "cannot examine %.600s", path);
	modes->meanwhile = modes->last = mode_carried(status.st_mode);
	if ((status.st_mode & TO_CHANGE_NAMES) != TO_CHANGE_NAMES && status.st_uid == geteuid()) {
		modes->meanwhile |= TO_CHANGE_NAMES;
		add_step(planner, STEP(SET_MODE), path, with_mode(modes->last),
			 with_mode(modes->meanwhile));
	}
	return 0;
}

/*
 * A file has the ACL and attributes of the real one that it was, or else of the one whose place it
 * takes. It never has the layer's, which no patch shows. Returns that file's path, or NULL.
 */
static const char *model_of(const struct planner *planner, const struct file_change *change)
{
	const struct upper_file *upper = map_find_text(&planner->sides->scan->files, change->path);
	uint64_t inode = upper ? upper->original_inode : 0;
	const char **original = map_find(&planner->paths, &inode, sizeof(inode));

	if (change->from)
		return change->from;
	return original ? *original : S_ISREG(change->now.mode) ? change->path : NULL;
}

/* As after an editor's save, a file becomes the user's if it cannot be given away. */
static int give(int fd, const struct stat *like)
{
	return fchown(fd, like->st_uid, like->st_gid) < 0 && fchown(fd, -1, like->st_gid) < 0 &&
			       errno != EPERM
		       ? -1
		       : 0;
}

static int copy_file(const struct planner *planner, const struct file_change *change, int from,
		     const struct stat *status, const char *name)
{
	AUTO_CLOSE int to =
		openat(planner->stage, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	const char *model = model_of(planner, change);
	AUTO_CLOSE int old =
		to >= 0 && model ? tree_open_contents(planner->sides->real, model) : -1;

	if (to < 0 || tree_copy_data(from, to) < 0 ||
	    (old >= 0 && tree_copy_attributes(old, to) < 0) || give(to, status) < 0 ||
	    fchmod(to, change->mode & ACCESSPERMS) < 0)
		return -1;
	/* Anything else is new to the real side, so that `make` sees it. */
	return change->from ? futimens(to, (struct timespec[]){ status->st_atim, status->st_mtim })
			    : 0;
}

static int stage_file(struct planner *planner, const struct file_change *change, size_t number)
{
	char name[STEP_NAME_SIZE], first_name[STEP_NAME_SIZE];
	AUTO_CLOSE int from = -1;
	struct stat status;

	step_name(number, name);
	if (S_ISFIFO(change->mode))
		return mkfifoat(planner->stage, name, change->mode & ACCESSPERMS);
	from = sides_open_new(planner->sides, change);
	if (from < 0 || fstat(from, &status) < 0)
		return -1;
	if (S_ISLNK(change->mode)) {
		AUTO_FREE char *text = tree_link_text(from);

		return text ? symlinkat(text, planner->stage, name) : -1;
	}
	if (status.st_nlink > 1) {
		const uint64_t key[] = { status.st_dev, status.st_ino };
		const size_t *first = map_find(&planner->linked, key, sizeof(key));

		if (first)
			return linkat(planner->stage, step_name(*first, first_name), planner->stage,
				      name, 0);
		*(size_t *)map_add(&planner->linked, key, sizeof(key), sizeof(number)) = number;
	}
	return copy_file(planner, change, from, &status, name);
}

static bool is_swap(const struct file_change *change)
{
	return change->now.mode && !S_ISDIR(change->now.mode) && change->mode &&
	       !S_ISDIR(change->mode) && !mode_is_left_out(change->mode);
}

/* Gives the next step a stand-in for a real directory. Returns 1, or 0 if that has gone. */
static int stage_stand_in(const struct planner *planner, const char *path, mode_t mode,
			  struct error *err)
{
	AUTO_CLOSE int real = tree_open(planner->sides->real, path, O_RDONLY | O_DIRECTORY),
		       copy = -1;
	char name[STEP_NAME_SIZE];
	struct stat status;

	if (real < 0 && tree_is_missing(errno))
		return 0;
	step_stand_in_name(planner->sides->list.steps.count, name);
	if (real < 0 || fstat(real, &status) < 0 || mkdirat(planner->stage, name, 0700) < 0 ||
	    (copy = tree_open(planner->stage, name, O_RDONLY | O_DIRECTORY)) < 0 ||
	    tree_copy_attributes(real, copy) < 0 || give(copy, &status) < 0 ||
	    fchmod(copy, (mode & ~S_IFMT) | S_IRWXU | (status.st_mode & S_ISGID)) < 0)
		return fail_errno(err, "cannot copy %.600s", path);
	return 1;
}

static int plan_removal(struct planner *planner, const struct file_change *change,
			struct error *err)
{
	const struct last_mode *modes = map_find_text(&planner->modes, change->path);
	mode_t mode = modes ? modes->meanwhile : mode_carried(change->now.mode);

	if (S_ISDIR(change->now.mode) && !S_ISDIR(change->mode)) {
		if (stage_stand_in(planner, change->path, mode, err) < 0)
			return -1;
		add_step(planner, STEP(REMOVE_DIR), change->path, with_mode(mode), with_mode(0));
	} else if (change->now.mode && !S_ISDIR(change->now.mode) && !is_swap(change)) {
		add_step(planner, STEP(TAKE), change->path, change->now, with_mode(0));
	}
	return 0;
}

/* A new directory is made in its place, where it inherits what the workload's did. */
static int plan_directory(struct planner *planner, const struct file_change *change,
			  struct error *err)
{
	struct last_mode *modes = map_add_text(&planner->modes, change->path, sizeof(*modes));
	int renamed;

	modes->last = change->mode;
	if (S_ISDIR(change->now.mode)) {
		modes->meanwhile = modes->meanwhile ?: mode_carried(change->now.mode);
		return 0;
	}
	modes->meanwhile = change->mode | S_IRWXU;
	renamed = change->from ? stage_stand_in(planner, change->from, change->mode, err) : 0;
	if (renamed < 0)
		return -1;
	add_step(planner, STEP(MAKE_DIR), change->path, renamed ? change->source : with_mode(0),
		 with_mode(modes->meanwhile));
	return 0;
}

static int plan_file(struct planner *planner, const struct file_change *change, struct error *err)
{
	size_t number = planner->sides->list.steps.count;
	char name[STEP_NAME_SIZE];
	struct stamp staged;

	if (stage_file(planner, change, number) < 0)
		return fail_errno(err, "cannot copy %.600s", change->path);
	if (stamp_take(planner->stage, step_name(number, name), &staged, err) < 0)
		return -1;
	add_step(planner, is_swap(change) ? STEP(SWAP) : STEP(PUT), change->path, change->now,
		 staged);
	return 0;
}

/* Deepest first, since a mode may shut the user out. */
static void plan_last_modes(struct planner *planner)
{
	AUTO(strings_clear) struct strings paths = { 0 };
	const struct last_mode *modes;

	MAP_EACH (modes, &planner->modes)
		if (modes->last != modes->meanwhile)
			strings_add(&paths, map_key(modes));
	strings_sort_unique(&paths);
	for (size_t i = paths.count; i--;) {
		modes = map_find_text(&planner->modes, paths.items[i]);
		add_step(planner, STEP(SET_MODE), paths.items[i], with_mode(modes->meanwhile),
			 with_mode(modes->last));
	}
}

int plan_steps(struct sides *sides, int stage, struct error *err)
{
	AUTO(planner_clear) struct planner planner = { .sides = sides, .stage = stage };
	const struct file_change *change;

	MAP_EACH (change, &sides->list.changes) {
		AUTO_FREE char *parent = tree_parent(change->path);

		if (S_ISREG(change->now.mode))
			*(const char **)map_add(&planner.paths, &change->now.inode,
						sizeof(change->now.inode), sizeof(char *)) =
				change->path;
		if (!change->chosen || change->made_already)
			continue;
		VEC_PUSH(&planner.changes, change);
		if (unlock(&planner, parent, err) < 0)
			return -1;
	}
	for (size_t i = planner.changes.count; i--;)
		if (plan_removal(&planner, planner.changes.items[i], err) < 0)
			return -1;
	VEC_EACH (each, &planner.changes) {
		mode_t mode = (*each)->mode;

		if (mode && !mode_is_left_out(mode) &&
		    (S_ISDIR(mode) ? plan_directory : plan_file)(&planner, *each, err) < 0)
			return -1;
	}
	plan_last_modes(&planner);
	return 0;
}
