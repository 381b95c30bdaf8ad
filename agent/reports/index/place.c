/* Chooses where an index lies. It tells of the log, so only its one user may reach it. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>

#include "base/digest.h"
#include "base/file.h"
#include "base/index_dir.h"
#include "base/text.h"
#include "reports/index/index.h"

#define PREFIX "index-"
#define NAME_BYTES 12
#define UNUSED_SECONDS (7L * 24 * 3600)

/* Root's is never under $HOME, which sudo may have left as another user's. */
static char *cache_dir(void)
{
	const char *chosen = getenv("BAILIFF_INDEX_DIR"), *cache = getenv("XDG_CACHE_HOME"),
		   *home = getenv("HOME");

	if (chosen && *chosen)
		return absolute_path(chosen);
	if (geteuid() == 0)
		return xstrdup(INDEX_DIR);
	if (cache && *cache == '/')
		return xasprintf("%s/bailiff", cache);
	return home && *home == '/' ? xasprintf("%s/.cache/bailiff", home) : NULL;
}

static char *name_for(const struct strings *state_dirs)
{
	uint8_t digest[SHA256_SIZE] = { 0 };
	AUTO_FREE char *hex = NULL;

	VEC_EACH (dir, state_dirs) {
		AUTO_FREE char *path = realpath(*dir, NULL) ?: absolute_path(*dir);

		sha256_pair(digest, sizeof(digest), path, strlen(path), digest);
	}
	hex = text_hex(digest, NAME_BYTES);
	return xasprintf(PREFIX "%s.db", hex);
}

/* The index of a log that was moved or deleted would otherwise stay for ever. */
static void remove_unused(const struct log_dir *folder, const char *wanted)
{
	AUTO(strings_clear) struct strings names = { 0 };
	struct error ignored;
	struct stat status;

	log_dir_list(folder, &names, &ignored);
	VEC_EACH (name, &names) {
		if (starts_with(*name, wanted))
			utimensat(folder->fd, *name, NULL, AT_SYMLINK_NOFOLLOW);
		else if (starts_with(*name, PREFIX) &&
			 fstatat(folder->fd, *name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
			 status.st_mtime < time(NULL) - UNUSED_SECONDS)
			unlinkat(folder->fd, *name, 0);
	}
}

/* Whoever may rename the user's folder could put another in its place after it was checked. */
static int make_parent(const char *path, struct error *err)
{
	bool is_new = access(path, F_OK) < 0;
	struct stat status;

	if (make_dirs(path, 0711, err) < 0)
		return -1;
	if ((is_new && chmod(path, 0711) < 0) || stat(path, &status) < 0)
		return fail_errno(err, "cannot make %s", path);
	if ((status.st_uid && status.st_uid != geteuid()) ||
	    (status.st_mode & (S_IWGRP | S_IWOTH) && !(status.st_mode & S_ISVTX)))
		return fail(err,
			    "other users can change %s; set BAILIFF_INDEX_DIR to a directory "
			    "that they cannot",
			    path);
	return 0;
}

int run_index_place(const struct strings *state_dirs, uid_t uid, gid_t gid, char **path,
		    struct error *err)
{
	AUTO_FREE char *parent = cache_dir(), *name = name_for(state_dirs);
	AUTO(log_dir_close) struct log_dir folder = LOG_DIR_INIT;
	struct stat status;

	if (!parent)
		return fail(err, "there is no place for the index; set HOME or BAILIFF_INDEX_DIR");
	if (make_parent(parent, err) < 0)
		return -1;
	folder.path = xasprintf("%s/%u", parent, uid);
	if (mkdir(folder.path, 0700) < 0 && errno != EEXIST)
		return fail_errno(err, "cannot make %s", folder.path);
	folder.fd = open(folder.path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (folder.fd < 0 || fstat(folder.fd, &status) < 0 ||
	    (status.st_uid != uid && status.st_uid == geteuid() &&
	     (fchown(folder.fd, uid, gid) < 0 || fstat(folder.fd, &status) < 0)))
		return fail_errno(err, "cannot open %s", folder.path);
	if (status.st_uid != uid || status.st_mode & (S_IRWXG | S_IRWXO))
		return fail(err, "%s is not private to the user %u; remove it", folder.path, uid);
	remove_unused(&folder, name);
	*path = xasprintf("%s/%s", folder.path, name);
	return 0;
}
