#include "workspace/steps.h"

#include <errno.h>
#include <fcntl.h>

#include "workspace/tree.h"

#define STEP(kind) BAILIFF__STEP__KIND__##kind
/* After the stage's name, for the directory of old files that could not be put back. */
#define SAVED_SUFFIX ".old"

struct scene {
	const struct step *step;
	int stage, dir;
	const char *name; /* in `dir` */
	char staged[STEP_NAME_SIZE], stand_in[STEP_NAME_SIZE];
	struct stamp real;
	bool taken, in_stage;
};

static void scene_clear(struct scene *scene)
{
	close_descriptor(&scene->dir);
}

char *step_name(size_t number, char name[STEP_NAME_SIZE])
{
	snprintf(name, STEP_NAME_SIZE, "%zu", number);
	return name;
}

char *step_stand_in_name(size_t number, char name[STEP_NAME_SIZE])
{
	snprintf(name, STEP_NAME_SIZE, "%zu.dir", number);
	return name;
}

static bool is_on_file(const struct step *step)
{
	return step->kind == STEP(TAKE) || step->kind == STEP(PUT) || step->kind == STEP(SWAP);
}

/* A step on a directory has no file, so it leaves an empty one in the stage once it is taken. */
static int find_if_taken(const struct sides *sides, int stage, size_t number, struct scene *scene,
			 struct error *err)
{
	const struct step *step = &sides->list.steps.items[number];
	struct stamp staged;

	*scene = (struct scene){ step, stage, .dir = -1, basename(step->path), .taken = false };
	if (stamp_take(stage, step_name(number, scene->staged), &staged, err) < 0)
		return -1;
	step_stand_in_name(number, scene->stand_in);
	scene->in_stage = staged.mode;
	scene->taken = step->kind == STEP(PUT)    ? !staged.mode
		       : step->kind == STEP(SWAP) ? staged.inode != step->after.inode
						  : staged.mode != 0;
	return 0;
}

/* If the directory is missing, `dir` is -1 and calls on it fail. */
static int look(const struct sides *sides, struct scene *scene, struct error *err)
{
	scene->dir = tree_open_parent(sides->real, scene->step->path);
	return stamp_take(sides->real, scene->step->path, &scene->real, err);
}

/* A directory keeps the set-group-id bit that it has, or got from its parent. */
static int set_mode(const struct scene *scene, mode_t mode)
{
	AUTO_CLOSE int fd = tree_open(scene->dir, scene->name, O_PATH | O_DIRECTORY);
	AUTO_FREE char *path = descriptor_path(fd);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0)
		return -1;
	return mode_carried(status.st_mode) == mode
		       ? 0
		       : chmod(path, (mode & (ACCESSPERMS | S_ISVTX)) | (status.st_mode & S_ISGID));
}

static int make_directory(const struct scene *scene, mode_t mode)
{
	return mkdirat(scene->dir, scene->name, mode & ~S_IFMT);
}

/* One in which the user has put a new file stays, for that file's sake. */
static int remove_directory(const struct scene *scene)
{
	return unlinkat(scene->dir, scene->name, AT_REMOVEDIR) < 0 && errno != ENOTEMPTY ? -1 : 0;
}

static int move_stand_in(const struct scene *scene)
{
	return renameat2(scene->stage, scene->stand_in, scene->dir, scene->name, RENAME_NOREPLACE);
}

static int move_out(const struct scene *scene, unsigned flags)
{
	return renameat2(scene->dir, scene->name, scene->stage, scene->staged, flags);
}

static int move_in(const struct scene *scene)
{
	return renameat2(scene->stage, scene->staged, scene->dir, scene->name, RENAME_NOREPLACE);
}

static int change_directory(const struct scene *scene)
{
	const struct step *step = scene->step;

	if (step->kind == STEP(MAKE_DIR) && !S_ISDIR(scene->real.mode))
		return step->before.mode ? move_stand_in(scene)
					 : make_directory(scene, step->after.mode);
	if (step->kind == STEP(MAKE_DIR) || !S_ISDIR(scene->real.mode))
		return 0;
	return step->kind == STEP(SET_MODE) ? set_mode(scene, step->after.mode)
					    : remove_directory(scene);
}

static int go(const struct scene *scene)
{
	switch (scene->step->kind) {
	case STEP(TAKE):
		return scene->real.mode ? move_out(scene, RENAME_NOREPLACE) : 0;
	case STEP(PUT):
		return move_in(scene);
	case STEP(SWAP):
		return move_out(scene, RENAME_EXCHANGE);
	default:
		return change_directory(scene) < 0
			       ? -1
			       : mknodat(scene->stage, scene->staged, S_IFREG | 0600, 0);
	}
}

static bool is_as_planned(const struct scene *scene)
{
	bool same = stamp_is_same(&scene->real, &scene->step->before);

	switch (scene->step->kind) {
	case STEP(TAKE):
		return same || !scene->real.mode;
	case STEP(PUT):
		return !scene->real.mode && scene->dir >= 0;
	case STEP(SWAP):
		return same;
	case STEP(MAKE_DIR):
		return (!scene->real.mode || S_ISDIR(scene->real.mode)) && scene->dir >= 0;
	default:
		return true;
	}
}

static int fail_changed(const struct scene *scene, struct error *err)
{
	error_set(err, EBUSY, "%.600s has changed in the real directory too", scene->step->path);
	return -1;
}

/* The user may have saved the file between the look at it and the step. */
static int check_moved_out(const struct scene *scene, struct error *err)
{
	struct stamp moved;

	if (!scene->real.mode ||
	    (scene->step->kind != STEP(TAKE) && scene->step->kind != STEP(SWAP)))
		return 0;
	if (stamp_take(scene->stage, scene->staged, &moved, err) < 0)
		return -1;
	/* If the real directory is an overlay itself, the move may have changed the number. */
	moved.inode = scene->real.inode;
	return stamp_is_same(&moved, &scene->real) ? 0 : fail_changed(scene, err);
}

int step_take(const struct sides *sides, int stage, size_t number, struct error *err)
{
	AUTO(scene_clear) struct scene scene = { .dir = -1 };

	if (find_if_taken(sides, stage, number, &scene, err) < 0)
		return -1;
	if (scene.taken)
		return 0;
	if (look(sides, &scene, err) < 0)
		return -1;
	if (!is_as_planned(&scene))
		return fail_changed(&scene, err);
	if (go(&scene) == 0)
		return check_moved_out(&scene, err);
	if (errno == EINVAL)
		return fail(err, "this filesystem cannot swap files safely; carry the changes over "
				 "with `bailiff diff` and `git apply`");
	return fail_errno(err, "cannot change %.600s", scene.step->path);
}

/* Each of these looks at the directory itself, since the step may or may not have been taken. */
static int restore_directory(const struct scene *scene)
{
	const struct step *step = scene->step;

	if (step->kind == STEP(MAKE_DIR))
		return S_ISDIR(scene->real.mode) ? remove_directory(scene) : 0;
	if (step->kind == STEP(SET_MODE))
		return mode_carried(scene->real.mode) == step->after.mode
			       ? set_mode(scene, step->before.mode)
			       : 0;
	if (scene->real.mode || scene->dir < 0)
		return 0;
	if (move_stand_in(scene) == 0)
		return set_mode(scene, step->before.mode);
	return errno == ENOENT ? make_directory(scene, step->before.mode) : -1;
}

/* Makes the directories on the way to `path`, and opens the last. */
static int make_way(int top, const char *path)
{
	AUTO_FREE char *names = tree_parent(path);
	AUTO_CLOSE int dir = tree_open(top, ".", O_PATH | O_DIRECTORY);

	for (char *rest = names, *name; dir >= 0 && (name = strsep(&rest, "/"));) {
		if (mkdirat(dir, name, 0700) < 0 && errno != EEXIST)
			return -1;
		close(TAKE_AS(dir, tree_open(dir, name, O_PATH | O_DIRECTORY)));
	}
	return TAKE_AS(dir, -1);
}

/* The stage is about to be removed, and has the only copy. */
static int save_old_file(const struct sides *sides, const struct scene *scene)
{
	AUTO_FREE char *path =
		xasprintf("%s" SAVED_SUFFIX "/%s", sides->list.stage, scene->step->path);
	AUTO_CLOSE int dir = make_way(sides->real, path);

	if (dir < 0 ||
	    renameat2(scene->stage, scene->staged, dir, scene->name, RENAME_NOREPLACE) < 0)
		return -1;
	warn("%s has changed since `apply` began, and stays; its old version is %s",
	     scene->step->path, path);
	return 0;
}

static int restore_file(const struct sides *sides, const struct scene *scene)
{
	bool untouched = scene->real.mode && stamp_is_same(&scene->real, &scene->step->after);

	if (scene->step->kind == STEP(PUT)) {
		if (scene->real.mode && !untouched)
			warn("%s has changed since `apply` began, and stays", scene->step->path);
		return untouched ? move_out(scene, RENAME_NOREPLACE) : 0;
	}
	if (!scene->in_stage)
		return 0;
	if (untouched)
		return move_out(scene, RENAME_EXCHANGE);
	return scene->real.mode || scene->dir < 0 ? save_old_file(sides, scene) : move_in(scene);
}

static int go_back(const struct sides *sides, const struct scene *scene)
{
	if (is_on_file(scene->step))
		return restore_file(sides, scene);
	/* The mark goes first: without it the step is taken again, which does no harm. */
	if (scene->taken && unlinkat(scene->stage, scene->staged, 0) < 0)
		return -1;
	return restore_directory(scene);
}

int step_undo(const struct sides *sides, int stage, size_t number, struct error *err)
{
	AUTO(scene_clear) struct scene scene = { .dir = -1 };

	if (find_if_taken(sides, stage, number, &scene, err) < 0)
		return -1;
	/* A step on a directory may have been cut short just before its mark. */
	if (!scene.taken && is_on_file(scene.step))
		return 0;
	/* What is out of reach, as by the fault that is being undone, was so for the step too. */
	if (look(sides, &scene, err) < 0)
		return scene.taken ? -1 : 0;
	return go_back(sides, &scene) < 0
		       ? fail_errno(err, "cannot put %.600s back", scene.step->path)
		       : 0;
}
