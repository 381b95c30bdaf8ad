#include "run/changes.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/file_time.h"
#include "base/wait.h"
#include "policy/survey/visible_paths.h"
#include "reports/summary/summary.h"

#define ZFS_SUPER_MAGIC 0x2fc12fc1
#define NOTICE_SECONDS 20
#define LIMIT_SECONDS 300
/*
 * An extra flag for enum touch: a parent was renamed, so this may be another file with old times.
 */
#define BENEATH_MOVED 0x100

DEFINE_AUTO(FTS, fts_close)

enum finding {
	UNCHANGED,
	MAYBE_CHANGED,
	CHANGED,
};

struct file {
	const char *path;
	unsigned touches;
	struct statx status;
	struct statfs filesystem;
};

static unsigned touches_of(const json_t *paths, const char *path)
{
	return json_integer_value(json_object_get(paths, path));
}

/* Whether one of the file's times may be after the start. */
static bool is_since(const struct file *file, struct statx_timestamp time, uint64_t began_ns)
{
	bool exact = file_times_are_exact(&file->status, &file->filesystem);

	return time.tv_sec >= 0 &&
	       file_time_latest(time.tv_sec * NS_PER_SECOND + time.tv_nsec, exact) >= began_ns;
}

/*
 * Whether the file existed before the run: by the inventory, or else its first event and birth
 * time.
 */
static enum presence presence_at_start(const struct changes_source *source, const struct file *file)
{
	enum presence presence = inventory_find(source->before, file->path);

	/* A layer's copy of an old file has a new birth time, but the old file is still there. */
	if (presence == PRESENCE_UNKNOWN && !source->view->midway &&
	    view_covers(source->view, file->path)) {
		AUTO_CLOSE int beneath = open_no_links(file->path, O_PATH | O_NOFOLLOW);

		return beneath < 0 ? ABSENT : PRESENT;
	}
	if (presence != PRESENCE_UNKNOWN || file->touches & BENEATH_MOVED)
		return presence;
	if (file->touches & TOUCH_FOUND_FIRST)
		return PRESENT;
	if (file->touches & TOUCH_MADE_FIRST && !view_covers(source->view, file->path) &&
	    file->status.stx_mask & STATX_BTIME &&
	    is_since(file, file->status.stx_btime, source->began_ns))
		return ABSENT;
	return PRESENCE_UNKNOWN;
}

static enum finding compare_in_layer(const struct changes_source *source, const struct file *file)
{
	bool copied = is_since(file, file->status.stx_ctime, source->began_ns);

	if (!copied && !(file->touches & BENEATH_MOVED))
		return UNCHANGED;
	return (copied && file->touches & (TOUCH_MOVED | TOUCH_OTHERWISE)) ||
			       !view_is_as_beneath(source->view, file->path)
		       ? CHANGED
	       : source->view->midway ? MAYBE_CHANGED
				      : UNCHANGED;
}

/* An event shows only that a change was allowed, so check ctime, which no workload can set back. */
static enum finding compare(const struct changes_source *source, const struct file *file)
{
	json_int_t inode = json_integer_value(json_object_get(source->before->inodes, file->path));

	if (view_covers(source->view, file->path))
		return compare_in_layer(source, file);
	if (is_since(file, file->status.stx_ctime, source->began_ns) ||
	    (file->touches & BENEATH_MOVED && (uint64_t)inode != file->status.stx_ino))
		return CHANGED;
	switch (file->filesystem.f_type) {
	case EXT4_SUPER_MAGIC:
	case XFS_SUPER_MAGIC:
	case BTRFS_SUPER_MAGIC:
	case F2FS_SUPER_MAGIC:
		return UNCHANGED;
	case TMPFS_MAGIC:
	case OVERLAYFS_SUPER_MAGIC:
	case ZFS_SUPER_MAGIC:
		/*
		 * On these filesystems, a write through a shared mapping may not update the times.
		 */
		return file->touches & TOUCH_OPENED && S_ISREG(file->status.stx_mode)
			       ? MAYBE_CHANGED
			       : UNCHANGED;
	default:
		/* A network filesystem's times may come from another clock, so assume a change. */
		return CHANGED;
	}
}

static json_t *add_item(struct changes *out, enum finding finding, const char *path,
			const char *change, const char *state)
{
	json_t *item = json_object();

	json_set_bytes(item, "path", path, strlen(path));
	json_object_set_new(item, "change", json_string(change));
	json_object_set_new(item, "state", json_string(state));
	json_array_append_new(finding == CHANGED ? out->sure : out->maybe, item);
	return item;
}

static void describe_existing(const struct changes_source *source, const struct file *file,
			      struct changes *out)
{
	bool created = presence_at_start(source, file) == ABSENT;
	enum finding finding = created ? CHANGED : compare(source, file);
	mode_t mode = file->status.stx_mode;
	json_t *item;

	if (finding == UNCHANGED)
		return;
	item = add_item(out, finding, file->path, created ? "created" : "modified",
			S_ISREG(mode)   ? "file"
			: S_ISDIR(mode) ? "directory"
			: S_ISLNK(mode) ? "symlink"
					: "other");
	json_object_set_new(item, "mode", json_sprintf("%04o", mode & ALLPERMS));
	if (!S_ISREG(mode))
		return;
	json_object_set_new(item, "size", json_integer((json_int_t)file->status.stx_size));
	json_object_set_new(item, "sha256", json_null());
	if (tables_judge_path(source->tables, file->path, false, ACCESS_READ).flags & RULING_ALLOW)
		VEC_PUSH(&out->digests, (struct digest_wanted){ xstrdup(file->path),
								file->status.stx_size, item });
}

/* Devices and the entries of /proc and /sys do not count as changed files. */
static bool is_file(const struct file *file)
{
	return !S_ISCHR(file->status.stx_mode) && !S_ISBLK(file->status.stx_mode) &&
	       file->filesystem.f_type != PROC_SUPER_MAGIC &&
	       file->filesystem.f_type != SYSFS_MAGIC;
}

static void describe(const struct changes_source *source, const char *path, unsigned touches,
		     struct changes *out)
{
	struct file file = { .path = path, .touches = touches };
	AUTO_CLOSE int fd = view_open(source->view, path, O_PATH | O_NOFOLLOW);

	if (fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP)) {
		enum presence before = presence_at_start(source, &file);

		if (before != ABSENT)
			add_item(out, before == PRESENT ? CHANGED : MAYBE_CHANGED, path, "removed",
				 "removed");
	} else if (fd < 0 || fstatfs(fd, &file.filesystem) < 0 ||
		   statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &file.status) <
			   0) {
		out->cut = true;
	} else if (is_file(&file)) {
		describe_existing(source, &file, out);
	}
}

/* Adds flags to a path. False if the list is full. */
static bool add_path(json_t *paths, const char *path, unsigned touches)
{
	if (json_object_size(paths) >= SUMMARY_LIMIT && !json_object_get(paths, path))
		return false;
	json_object_set_new_nocheck(paths, path, json_integer(touches | touches_of(paths, path)));
	return true;
}

/* Adds the contents of a renamed directory, whose paths changed with no event of their own. */
static bool add_beneath(const struct view *view, const char *path, json_t *paths)
{
	AUTO_CLOSE int fd = view_open(view, path, O_PATH | O_DIRECTORY);
	AUTO_FREE char *link = descriptor_path(fd), *root = xasprintf("%s/.", link);
	char *roots[] = { root, NULL };
	AUTO(fts_close_auto) FTS *tree = NULL;

	if (fd < 0 || touches_of(paths, path) & BENEATH_MOVED)
		return true;
	tree = fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
	for (FTSENT *entry; tree && (entry = fts_read(tree));) {
		AUTO_FREE char *inner = xasprintf("%s%s", path, entry->fts_path + strlen(root));

		if (entry->fts_level && !add_path(paths, inner, BENEATH_MOVED))
			return false;
	}
	return tree != NULL;
}

static bool lies_beneath_moved(const json_t *paths, const char *path)
{
	for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
		if (json_integer_value(json_object_getn(paths, path, slash - path)) & TOUCH_MOVED)
			return true;
	return false;
}

/* Collects every path that may have changed, with its flags. False if some were left out. */
static bool gather(const struct changes_source *source, json_t *paths, struct wait *wait)
{
	struct error ignored;
	bool whole = true;
	const char *path;
	json_t *value;

	json_object_foreach (source->touched, path, value)
		if (!path_is_private(source->policy, path) && !path_is_within(path, "/proc") &&
		    !path_is_within(path, "/dev/pts"))
			add_path(paths, path, json_integer_value(value));
	json_object_foreach (source->touched, path, value)
		if (whole && touches_of(paths, path) & TOUCH_MOVED)
			whole = wait_check(wait, &ignored) == 0 &&
				add_beneath(source->view, path, paths);
	/* Files that were beneath a renamed directory have left their old paths. */
	json_object_foreach (source->before->inodes, path, value)
		if (lies_beneath_moved(paths, path))
			whole &= add_path(paths, path, BENEATH_MOVED);
	return whole;
}

void changes_find(const struct changes_source *source, struct changes *out)
{
	AUTO(json_decref_auto) json_t *paths = json_object();
	AUTO(strings_clear) struct strings sorted = { 0 };
	struct wait wait = { .what = "the list of changed files",
			     .notice_seconds = NOTICE_SECONDS,
			     .limit_seconds = LIMIT_SECONDS };
	struct error ignored;
	const char *path;
	json_t *value;

	*out = (struct changes){ .sure = json_array(), .maybe = json_array() };
	out->cut = !gather(source, paths, &wait);
	json_object_foreach (paths, path, value)
		strings_add(&sorted, path);
	strings_sort_unique(&sorted);
	VEC_EACH (item, &sorted) {
		if (wait_check(&wait, &ignored) < 0) {
			out->cut = true;
			break;
		}
		describe(source, *item, touches_of(paths, *item), out);
	}
	digests_fill(&out->digests, source->view);
}

void changes_clear(struct changes *changes)
{
	digests_clear(&changes->digests);
	json_decref(changes->sure);
	json_decref(changes->maybe);
}
