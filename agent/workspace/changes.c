#include "workspace/changes.h"

#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "event/fields.h"
#include "workspace/stored.h"
#include "workspace/tree.h"

struct file_change *change_add(struct change_list *list, const char *path)
{
	struct file_change *change = map_add_text(&list->changes, path, sizeof(*change));

	change->path = map_key(change);
	return change;
}

struct file_change *change_find(const struct change_list *list, const char *path)
{
	return path ? map_find_text(&list->changes, path) : NULL;
}

void change_remove(struct change_list *list, struct file_change *change)
{
	free(change->from);
	map_remove(&list->changes, change);
}

void change_list_forget_steps(struct change_list *list)
{
	VEC_EACH (step, &list->steps)
		free(step->path);
	free(TAKE(list->steps.items));
	list->steps.count = list->steps.capacity = 0;
}

void change_list_clear(struct change_list *list)
{
	struct file_change *change;

	MAP_EACH (change, &list->changes)
		free(change->from);
	map_clear(&list->changes);
	change_list_forget_steps(list);
	free(TAKE(list->stage));
}

static struct stamp stamp_of(const Bailiff__Stamp *stored)
{
	return stored ? (struct stamp){ stored->mode,     stored->inode,   stored->size,
					stored->modified, stored->changed, 0 }
		      : (struct stamp){ 0 };
}

/* Returns NULL for an empty field. For a path that could lead out, it also clears `sound`. */
static char *path_of(ProtobufCBinaryData field, bool *sound)
{
	AUTO_FREE char *path = field.len ? field_text(field) : NULL;

	if (path && (strlen(path) != field.len || !tree_path_is_sound(path))) {
		*sound = false;
		return NULL;
	}
	return TAKE(path);
}

static bool take_change(const Bailiff__Change *stored, struct change_list *list)
{
	bool sound = true;
	AUTO_FREE char *path = path_of(stored->path, &sound);
	struct file_change *change;

	if (!path || change_find(list, path))
		return false;
	change = change_add(list, path);
	change->before = stamp_of(stored->before);
	change->has_digest = stored->before_sha256.len == SHA256_SIZE;
	if (change->has_digest)
		memcpy(change->before_sha256, stored->before_sha256.data, SHA256_SIZE);
	change->mode = mode_carried(stored->mode);
	change->size = stored->size;
	change->from = path_of(stored->from, &sound);
	change->source = stamp_of(stored->source);
	change->conflict = stored->conflict;
	change->forbidden = stored->forbidden;
	return sound;
}

int change_list_take(const Bailiff__Changes *stored, struct change_list *out, struct error *err)
{
	bool sound = true;

	for (size_t i = 0; sound && i < stored->n_changes; i++)
		sound = take_change(stored->changes[i], out);
	out->stage = path_of(stored->stage, &sound);
	out->top_inode = stored->top_inode;
	for (size_t i = 0; sound && i < stored->n_steps; i++) {
		const Bailiff__Step *step = stored->steps[i];
		char *path = path_of(step->path, &sound);

		VEC_PUSH(&out->steps, (struct step){ step->kind, path, stamp_of(step->before),
						     stamp_of(step->after) });
		sound = path && out->stage && (unsigned)step->kind <= BAILIFF__STEP__KIND__SET_MODE;
	}
	for (size_t i = 0; sound && i < stored->n_chosen; i++) {
		AUTO_FREE char *path = path_of(stored->chosen[i], &sound);
		struct file_change *change = change_find(out, path);

		if (change)
			change->chosen = true;
	}
	return sound ? 0 : fail(err, "the layer's list of changes is damaged");
}

int change_list_load(int notes, struct change_list *out, struct error *err)
{
	AUTO_MESSAGE Bailiff__Changes *stored =
		stored_read(notes, CHANGES_FILE, &bailiff__changes__descriptor, err);

	return stored ? change_list_take(stored, out, err) : -1;
}

/* These build messages that own all their fields. */

static ProtobufCBinaryData copy_path(const char *path)
{
	return field_of(path ? xstrdup(path) : NULL);
}

static Bailiff__Stamp *store_stamp(const struct stamp *stamp)
{
	Bailiff__Stamp *stored;

	if (!stamp->mode)
		return NULL;
	stored = xcalloc(1, sizeof(*stored));
	bailiff__stamp__init(stored);
	stored->mode = stamp->mode;
	stored->inode = stamp->inode;
	stored->size = stamp->size;
	stored->modified = stamp->modified;
	stored->changed = stamp->changed;
	return stored;
}

static Bailiff__Change *store_change(const struct file_change *change)
{
	Bailiff__Change *stored = xcalloc(1, sizeof(*stored));

	bailiff__change__init(stored);
	stored->path = copy_path(change->path);
	stored->before = store_stamp(&change->before);
	if (change->has_digest)
		stored->before_sha256 =
			(ProtobufCBinaryData){ SHA256_SIZE,
					       xmemdup(change->before_sha256, SHA256_SIZE) };
	stored->mode = change->mode;
	stored->size = change->size;
	stored->from = copy_path(change->from);
	stored->source = store_stamp(&change->source);
	stored->conflict = change->conflict;
	stored->forbidden = change->forbidden;
	return stored;
}

static Bailiff__Step *store_step(const struct step *step)
{
	Bailiff__Step *stored = xcalloc(1, sizeof(*stored));

	bailiff__step__init(stored);
	stored->kind = step->kind;
	stored->path = copy_path(step->path);
	stored->before = store_stamp(&step->before);
	stored->after = store_stamp(&step->after);
	return stored;
}

int change_list_store(int notes, const struct change_list *list, struct error *err)
{
	AUTO_MESSAGE Bailiff__Changes *stored = xcalloc(1, sizeof(*stored));
	const struct file_change *change;

	bailiff__changes__init(stored);
	stored->changes = xcalloc(map_count(&list->changes) + 1, sizeof(*stored->changes));
	stored->chosen = xcalloc(map_count(&list->changes) + 1, sizeof(*stored->chosen));
	stored->steps = xcalloc(list->steps.count + 1, sizeof(*stored->steps));
	stored->stage = copy_path(list->stage);
	stored->top_inode = list->top_inode;
	MAP_EACH (change, &list->changes) {
		stored->changes[stored->n_changes++] = store_change(change);
		if (change->chosen && list->steps.count)
			stored->chosen[stored->n_chosen++] = copy_path(change->path);
	}
	VEC_EACH (step, &list->steps)
		stored->steps[stored->n_steps++] = store_step(step);
	return stored_write(notes, CHANGES_FILE, &stored->base, true, err);
}

static uint64_t nanoseconds(struct statx_timestamp time)
{
	return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

int stamp_take(int top, const char *path, struct stamp *out, struct error *err)
{
	AUTO_CLOSE int fd = tree_open(top, path, O_PATH);
	struct statx status;

	*out = (struct stamp){ 0 };
	if (fd < 0 && tree_is_missing(errno))
		return 0;
	if (fd < 0 && errno == EXDEV)
		return fail(err, "something has been mounted at or above %.600s; unmount it", path);
	if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status) < 0)
		return fail_errno(err, "cannot examine %.600s", path);
	*out = (struct stamp){ status.stx_mode,
			       status.stx_ino,
			       status.stx_size,
			       nanoseconds(status.stx_mtime),
			       nanoseconds(status.stx_ctime),
			       status.stx_mask & STATX_BTIME ? nanoseconds(status.stx_btime) : 0 };
	return 0;
}

bool stamp_is_same(const struct stamp *one, const struct stamp *other)
{
	return one->mode == other->mode && one->inode == other->inode && one->size == other->size &&
	       one->modified == other->modified;
}

mode_t mode_carried(mode_t mode)
{
	return mode & (S_IFMT | ACCESSPERMS | (S_ISDIR(mode) ? S_ISVTX : 0));
}
