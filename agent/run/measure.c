#include "run/measure.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/clock.h"
#include "base/text.h"
#include "control/control.h"
#include "event/fields.h"
#include "kernel/programs.h"
#include "workspace/tree.h"

#define ZFS_MAGIC 0x2fc12fc1
#define BCACHEFS_MAGIC 0xca451a4e
#define NOTICE_SECONDS 5
#define LIMIT_SECONDS (FILES_PATIENCE_SECONDS - 60)

struct list {
	const struct measuring *from;
	const struct view *view;
	struct wait wait;
	struct map displaced; /* from a directory's path to an enum displacement */
	VEC(Bailiff__FileDigest *) items;
};

enum displacement {
	UNEXAMINED,
	IN_PLACE,
	DISPLACED,
};

static void list_clear(struct list *list)
{
	map_clear(&list->displaced);
	VEC_EACH (item, &list->items)
		message_free_auto(item);
	free(list->items.items);
}

static unsigned filesystem_of(int fd)
{
	struct statfs filesystem;

	return fstatfs(fd, &filesystem) < 0 ? 0 : filesystem.f_type;
}

bool filesystem_is_local(int fd)
{
	static const unsigned local[] = {
		EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
		F2FS_SUPER_MAGIC, ZFS_MAGIC,       BCACHEFS_MAGIC,
		TMPFS_MAGIC,      RAMFS_MAGIC,     OVERLAYFS_SUPER_MAGIC
	};
	unsigned magic = filesystem_of(fd);

	for (size_t i = 0; i < COUNT(local); i++)
		if (magic == local[i])
			return true;
	return false;
}

/* It has `digest`, unless there is a `doubt`. */
static Bailiff__FileDigest *add_item(struct list *list, const char *path, const char *role,
				     const uint8_t *digest, const char *doubt)
{
	Bailiff__FileDigest item = BAILIFF__FILE_DIGEST__INIT;

	item.path = field_of(path);
	item.role = (char *)role;
	if (doubt)
		item.detail = (char *)doubt;
	else if (digest)
		item.sha256 = (ProtobufCBinaryData){ SHA256_SIZE, (uint8_t *)digest };
	VEC_PUSH(&list->items, message_copy(&item.base));
	return list->items.items[list->items.count - 1];
}

/*
 * A directory that was moved away and back has the same files, but others may have stood in for
 * them. A rename sets its change time alone, where a new name in it sets both times.
 */
static bool is_displaced(struct list *list, const char *directory)
{
	const struct baseline_file *before = map_find_text(list->from->baseline, directory);
	enum displacement *known = map_add_text(&list->displaced, directory, sizeof(*known));

	if (*known == UNEXAMINED) {
		struct stamp now = stamp_of_path(directory);
		bool by_run = !list->view->directory && uses_of(list->from->uses, directory);

		*known = before && !by_run && now.changed != before->stamp.changed &&
					 now.changed != now.modified
				 ? DISPLACED
				 : IN_PLACE;
	}
	return *known == DISPLACED;
}

static bool lies_in_displaced(struct list *list, const char *path)
{
	for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
		AUTO_FREE char *directory = xmemdup(path, slash - path);

		if (is_displaced(list, directory))
			return true;
	}
	return false;
}

static bool run_changed(const struct list *list, const char *path)
{
	return uses_of(list->from->uses, path) & USE_CHANGED ||
	       uses_above(list->from->uses, path) & USE_MOVED;
}

/* Finds what the file held as the run began. Returns NULL, or why that is not known. */
static const char *digest_at_start(struct list *list, const char *path, uint8_t out[SHA256_SIZE])
{
	const struct baseline_file *before = map_find_text(list->from->baseline, path);
	struct stamp now;

	if (!before)
		return "it was not found before the run";
	if (!S_ISREG(before->stamp.mode))
		return "it is not a plain file";
	/* A digest would let a reader test guesses at a secret. */
	if (!policy_allows(list->from->run, path, ACCESS_READ))
		return "the policy does not let it be read";
	if (lies_in_displaced(list, path))
		return "another process moved or changed a directory above it during the run";
	now = stamp_of_path(path);
	if (stamp_is_untouched(&before->stamp, &now))
		return digest_if_untouched(path, &now, &list->wait, out) ? NULL
									 : "it could not be read";
	if (list->view->directory || !run_changed(list, path))
		return "it changed during the run, and the run did not change it under this name";
	if (!before->has_digest)
		return "the run changed it, and it had not been hashed before";
	memcpy(out, before->sha256, SHA256_SIZE);
	return NULL;
}

/* False unless the run has opened the file to write, and nobody else has since. */
static bool find_first_write(const struct list *list, int fd, struct first_write *out)
{
	struct writer_call call = { .fd = fd };

	if (programs_run_open(list->from->find_writer, &call, sizeof(call)) < 0)
		return false;
	*out = call.first;
	return call.first.cgroup == list->from->cgroup;
}

static uint64_t kernel_time_ns(uint64_t time)
{
	return (time >> 30) * NS_PER_SECOND + (time & ((1 << 30) - 1));
}

/* Whether something had changed the file since the run began, as the run opened it to write. */
static bool was_changed_first(const struct list *list, int fd, const struct first_write *first)
{
	/* Overlayfs gives its copy a new change time. */
	return kernel_time_ns(filesystem_of(fd) == OVERLAYFS_SUPER_MAGIC
				      ? first->modified
				      : first->changed) >= list->from->began_ns;
}

/*
 * For an input that the run changed where it lies. False if its state shows no change but the
 * run's. One that the run has replaced, moved or removed can show nothing.
 */
static bool may_hide_change(struct list *list, const char *path, const uint8_t before[SHA256_SIZE])
{
	const struct baseline_file *old = map_find_text(list->from->baseline, path);
	unsigned uses = uses_of(list->from->uses, path);
	struct stamp now = stamp_of_path(path);
	uint8_t digest[SHA256_SIZE];
	struct first_write first;
	AUTO_CLOSE int fd = -1;

	if (uses & USE_NAMED || uses_above(list->from->uses, path) & USE_MOVED ||
	    stamp_is_untouched(&old->stamp, &now))
		return false;
	if (now.inode != old->stamp.inode)
		return true;
	if (!(uses & USE_OPENED))
		return !digest_if_untouched(path, &now, &list->wait, digest) ||
		       memcmp(digest, before, SHA256_SIZE) != 0;
	fd = view_open(list->view, path, O_PATH | O_NOFOLLOW);
	/* By the change time even on overlayfs, since another process can keep the other as it was.
	 */
	return fd < 0 || !find_first_write(list, fd, &first) ||
	       kernel_time_ns(first.changed) >= list->from->began_ns;
}

/* Whether the run's only use of an old file was to empty it and write it again. */
static bool was_overwritten(const struct list *list, const char *path)
{
	AUTO_CLOSE int fd = -1;
	struct first_write first;

	return uses_of(list->from->uses, path) == USE_OPENED &&
	       (fd = view_open(list->view, path, O_PATH | O_NOFOLLOW)) >= 0 &&
	       find_first_write(list, fd, &first) && !first.size;
}

static void add_input(struct list *list, const char *path)
{
	const struct baseline_file *before = map_find_text(list->from->baseline, path);
	unsigned uses = uses_of(list->from->uses, path);
	bool changed = run_changed(list, path);
	uint8_t digest[SHA256_SIZE];
	const char *doubt;

	if (!path_is_within(path, list->from->directory) || !(uses & (USE_READ | USE_OPENED)))
		return;
	if (before ? S_ISDIR(before->stamp.mode) || was_overwritten(list, path)
		   : uses & USE_NAMED || uses_above(list->from->uses, path) & USE_MOVED)
		return;
	doubt = list->from->uses->remounted
			? "the run used mount or chroot, so the path may have led elsewhere"
			: digest_at_start(list, path, digest);
	if (!doubt && changed && may_hide_change(list, path, digest))
		doubt = "the run changed it, and something else may have too";
	add_item(list, path, ROLE_INPUT, digest, doubt)->changed = changed;
}

/* Whether the path may lead to another file than it did as the run began. */
static bool was_replaced(const struct list *list, const char *path, const struct stat *status)
{
	const struct baseline_file *before = map_find_text(list->from->baseline, path);

	/* A layer has its own inode numbers, but only the run can move its names. */
	return uses_of(list->from->uses, path) & USE_NAMED ||
	       uses_above(list->from->uses, path) & USE_MOVED ||
	       (!list->view->directory && (!before || before->stamp.inode != status->st_ino));
}

/* For a file that the run opened with its old contents in place. Returns NULL, or a doubt. */
static const char *judge_edit(struct list *list, const char *path, int fd,
			      const struct first_write *first, const uint8_t digest[SHA256_SIZE])
{
	uint8_t before[SHA256_SIZE];
	const char *unknown;
	struct stat status;

	if (!policy_allows(list->from->run, path, ACCESS_READ))
		return "it has older contents, which the policy does not let be read";
	unknown = digest_at_start(list, path, before);
	if (was_changed_first(list, fd, first) || (unknown && view_covers(list->view, path)))
		return "it was changed or moved during the run, before the run opened it to write";
	if (fstat(fd, &status) < 0)
		return "it could not be examined";
	if ((uint64_t)status.st_size != first->size)
		return NULL;
	if (unknown || was_replaced(list, path, &status))
		return "the run opened it to write, but nothing shows that it wrote";
	return memcmp(before, digest, SHA256_SIZE) ? NULL
						   : "the run left its contents as they were";
}

/* The kernel is asked after the hashing too, so that no writer can slip in meanwhile. */
static const char *judge_output(struct list *list, const char *path, int place,
				uint8_t digest[SHA256_SIZE])
{
	static const char not_ours[] = "the run did not write it, or was not its only writer, or "
				       "too many files have been written since";
	struct first_write first;
	AUTO_CLOSE int fd = -1;
	struct error ignored;

	if (!filesystem_is_local(place))
		return "it is not on a local filesystem";
	if (!find_first_write(list, place, &first))
		return not_ours;
	fd = tree_reopen(place);
	if (fd < 0 || open_file_digest_within(fd, path, &list->wait, digest, &ignored) < 0)
		return "it could not be read";
	if (!find_first_write(list, fd, &first))
		return not_ours;
	return first.size ? judge_edit(list, path, fd, &first, digest) : NULL;
}

static void add_output(struct list *list, const char *path)
{
	const struct baseline_file *before = map_find_text(list->from->baseline, path);
	AUTO_CLOSE int place = view_open(list->view, path, O_PATH | O_NOFOLLOW);
	uint8_t digest[SHA256_SIZE];
	const char *doubt;
	struct stat status;

	if (place < 0 && tree_is_missing(errno)) {
		if (before && !S_ISDIR(before->stamp.mode))
			add_item(list, path, ROLE_REMOVED, NULL, NULL);
		return;
	}
	if (place < 0 || fstat(place, &status) < 0)
		doubt = "it could not be examined";
	else if (S_ISREG(status.st_mode))
		doubt = judge_output(list, path, place, digest);
	else if (S_ISLNK(status.st_mode) || S_ISFIFO(status.st_mode))
		doubt = "it is not a plain file";
	else
		return;
	add_item(list, path, doubt ? ROLE_TOUCHED : ROLE_WRITTEN, digest, doubt);
}

/*
 * What is beneath a renamed directory has changed its path with no event of its own. This adds what
 * was there, and then what is. A new path goes to the end of the map, so the loop reaches it too.
 */
static int add_moved(struct list *list, struct error *err)
{
	struct uses *uses = list->from->uses;
	const void *entry;

	MAP_EACH (entry, list->from->baseline) {
		unsigned above = uses_above(uses, map_key(entry));

		if (above & USE_MOVED &&
		    uses_add(uses, map_key(entry), USE_NAMED | (above & USE_READ), err) < 0)
			return -1;
	}
	MAP_EACH (entry, &uses->paths) {
		AUTO(strings_clear) struct strings names = { 0 };
		const char *path = map_key(entry);
		AUTO_CLOSE int dir = -1;

		if ((uses_of(uses, path) | uses_above(uses, path)) & USE_MOVED &&
		    (dir = view_open(list->view, path, O_PATH | O_DIRECTORY)) >= 0)
			tree_list(dir, ".", &names);
		VEC_EACH (name, &names) {
			AUTO_FREE char *inner = xasprintf("%s/%s", path, *name);

			if (uses_add(uses, inner, USE_NAMED, err) < 0)
				return -1;
		}
	}
	return 0;
}

int measure_files(const struct measuring *measuring, int out, struct error *err)
{
	AUTO(list_clear)
	struct list list = { measuring, measuring->run->view,
			     .wait = { .what = "the digests of the run's files",
				       .notice_seconds = NOTICE_SECONDS,
				       .limit_seconds = LIMIT_SECONDS } };
	AUTO(strings_clear) struct strings paths = { 0 };
	Bailiff__Files files = BAILIFF__FILES__INIT;
	AUTO_FREE uint8_t *bytes = NULL;
	const unsigned *uses;

	if (add_moved(&list, err) < 0)
		return -1;
	MAP_EACH (uses, &measuring->uses->paths)
		strings_add(&paths, map_key(uses));
	strings_sort_unique(&paths);
	VEC_EACH (path, &paths) {
		add_input(&list, *path);
		if (uses_of(measuring->uses, *path) & USE_CHANGED)
			add_output(&list, *path);
		if (wait_check(&list.wait, err) < 0)
			return -1;
	}
	files.items = list.items.items;
	files.n_items = list.items.count;
	bytes = xcalloc(bailiff__files__get_packed_size(&files) + 1, 1);
	return write_all(out, bytes, bailiff__files__pack(&files, bytes)) < 0
		       ? fail_errno(err, "cannot hand the list of files over")
		       : 0;
}
