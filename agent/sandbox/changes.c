#include "sandbox/changes.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/digest.h"
#include "base/file.h"
#include "base/text.h"
#include "policy/kept.h"

/* A sparse file costs its maker nothing, and could keep us hashing for days. */
#define HASH_BUDGET_BYTES (4ull << 30)

DEFINE_AUTO(FTS, fts_close)

static char *hash_file(const char *path)
{
	AUTO_CLOSE int fd = open_no_links(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
	uint8_t digest[SHA256_SIZE];
	struct error ignored;

	if (fd < 0 || open_file_digest(fd, path, digest, &ignored) < 0)
		return NULL;
	return text_hex(digest, sizeof(digest));
}

static bool holds_files(int fd)
{
	struct statfs filesystem;

	return fstatfs(fd, &filesystem) == 0 && filesystem.f_type != PROC_SUPER_MAGIC &&
	       filesystem.f_type != SYSFS_MAGIC;
}

/* NULL for what is no file at all: a device, or a setting of the kernel's. */
static json_t *describe(const char *path, const struct tables *tables, uint64_t *budget)
{
	AUTO_CLOSE int fd = open_no_links(path, O_PATH | O_NOFOLLOW);
	AUTO_FREE char *digest = NULL;
	struct stat status = { 0 };
	const char *state = "removed";
	json_t *item;

	if (fd >= 0 && (fstat(fd, &status) < 0 || S_ISCHR(status.st_mode) ||
			S_ISBLK(status.st_mode) || !holds_files(fd)))
		return NULL;
	if (fd >= 0)
		state = S_ISREG(status.st_mode)   ? "file"
			: S_ISDIR(status.st_mode) ? "directory"
			: S_ISLNK(status.st_mode) ? "symlink"
						  : "other";
	item = json_object();
	json_set_bytes(item, "path", path, strlen(path));
	json_object_set_new(item, "state", json_string(state));
	if (!S_ISREG(status.st_mode))
		return item;
	if ((uint64_t)status.st_size <= *budget &&
	    tables_judge_path(tables, path, false, ACCESS_READ).flags & RULING_ALLOW) {
		*budget -= status.st_size;
		digest = hash_file(path);
	}
	json_object_set_new(item, "size", json_integer(status.st_size));
	json_object_set_new(item, "sha256", digest ? json_string(digest) : json_null());
	return item;
}

/* What lies in a directory that was moved has a new name, and no event says so. */
static void add_beneath(const char *path, struct strings *paths)
{
	AUTO_CLOSE int fd = open_no_links(path, O_PATH | O_DIRECTORY);
	char *roots[] = { (char *)path, NULL };
	AUTO(fts_close_auto)
	FTS *tree = fd < 0 ? NULL : fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);

	for (FTSENT *entry; tree && (entry = fts_read(tree));)
		if (entry->fts_info != FTS_DP)
			strings_add(paths, entry->fts_path);
}

json_t *changes_describe(json_t *paths, const struct policy *policy, const struct tables *tables)
{
	AUTO(strings_clear) struct strings sorted = { 0 };
	json_t *list = json_array(), *moved;
	uint64_t budget = HASH_BUDGET_BYTES;
	const char *path;

	json_object_foreach (paths, path, moved) {
		if (path_is_private(policy, path) || path_is_within(path, "/proc") ||
		    path_is_within(path, "/dev/pts"))
			continue;
		strings_add(&sorted, path);
		if (json_is_true(moved))
			add_beneath(path, &sorted);
	}
	strings_sort_unique(&sorted);
	VEC_EACH (item, &sorted)
		json_array_append_new(list, describe(*item, tables, &budget));
	return list;
}
