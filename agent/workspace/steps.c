#include "workspace/steps.h"

#include <errno.h>
#include <fcntl.h>

#include "workspace/tree.h"

#define STEP(kind) BAILIFF__STEP__KIND__##kind

struct scene {
	const struct step *step;
	int stage, dir;
	const char *name; /* in `dir` */
	char staged[STEP_NAME_SIZE];
	struct stamp real;
	bool taken;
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

/* A step on a directory has no file, so it leaves an empty one in the stage once it is taken. */
static int find_if_taken(const struct sides *sides, int stage, size_t number, struct scene *scene,
			 struct error *err)
{
	const struct step *step = &sides->list.steps.items[number];
	struct stamp staged;

	*scene = (struct scene){ step, stage, .dir = -1, basename(step->path), .taken = false };
	if (stamp_take(stage, step_name(number, scene->staged), &staged, err) < 0)
		return -1;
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

	return fd < 0 ? -1
		      : chmod(path,
			      (mode & (ACCESSPERMS | S_ISVTX)) | (scene->real.mode & S_ISGID));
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

	if (step->kind == STEP(MAKE_DIR))
		return S_ISDIR(scene->real.mode)
			       ? 0
			       : mkdirat(scene->dir, scene->name, step->after.mode & ~S_IFMT);
	if (!S_ISDIR(scene->real.mode))
		return 0;
	if (step->kind == STEP(SET_MODE))
		return set_mode(scene, step->after.mode);
	/* One in which the user has put a new file stays, for that file's sake. */
	return unlinkat(scene->dir, scene->name, AT_REMOVEDIR) < 0 && errno != ENOTEMPTY ? -1 : 0;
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

static int restore_directory(const struct scene *scene)
{
	const struct step *step = scene->step;

	if (step->kind == STEP(REMOVE_DIR))
		return scene->real.mode
			       ? 0
			       : mkdirat(scene->dir, scene->name, step->before.mode & ~S_IFMT);
	if (!S_ISDIR(scene->real.mode))
		return 0;
	if (step->kind == STEP(SET_MODE))
		return set_mode(scene, step->before.mode);
	return unlinkat(scene->dir, scene->name, AT_REMOVEDIR) < 0 && errno != ENOTEMPTY ? -1 : 0;
}

static int go_back(const struct scene *scene)
{
	bool untouched = stamp_is_same(&scene->real, &scene->step->after);

	switch (scene->step->kind) {
	case STEP(TAKE):
		/* The layer removes the old file, and the user has put another in its place. */
		return scene->real.mode ? 0 : move_in(scene);
	case STEP(PUT):
		return untouched ? move_out(scene, RENAME_NOREPLACE) : 0;
	case STEP(SWAP):
		return untouched ? move_out(scene, RENAME_EXCHANGE) : 0;
	default:
		/* The mark goes first: without it the step is taken again, which does no harm. */
		return unlinkat(scene->stage, scene->staged, 0) < 0 ? -1 : restore_directory(scene);
	}
}

int step_undo(const struct sides *sides, int stage, size_t number, struct error *err)
{
	AUTO(scene_clear) struct scene scene = { .dir = -1 };

	if (find_if_taken(sides, stage, number, &scene, err) < 0)
		return -1;
	if (!scene.taken)
		return 0;
	if (look(sides, &scene, err) < 0)
		return -1;
	return go_back(&scene) < 0 ? fail_errno(err, "cannot put %.600s back", scene.step->path)
				   : 0;
}
