#include "base/system_dirs.h"

#include <string.h>

#include "base/file.h"

/* clang-format off */
/* These directories, and everything beneath them, belong to the system. */
static const char *const trees[] = {
	"/bin", "/boot", "/dev", "/efi", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/nix",
	"/proc", "/run", "/sbin", "/snap", "/sys", "/usr", "/var/backups", "/var/cache/apt",
	"/var/lib/apt", "/var/lib/containerd", "/var/lib/containers", "/var/lib/docker",
	"/var/lib/dpkg", "/var/lib/rpm", "/var/lib/systemd", "/var/log", "/var/mail", "/var/spool",
};
/* These belong to the system, but a folder inside one may be a project, even within `trees`. */
static const char *const parents[] = {
	"/home", "/opt", "/root", "/run/media", "/run/user", "/usr/local/src", "/usr/src", "/var",
	"/var/cache", "/var/lib", "/var/lib/docker/volumes", "/var/local", "/var/opt",
};
/* clang-format on */

/* The length of the longest of `dirs` that holds `path`, or 0. */
static size_t nearest(const char *path, const char *const *dirs, size_t count)
{
	size_t longest = 0;

	for (size_t i = 0; i < count; i++)
		if (path_is_within(path, dirs[i]) && strlen(dirs[i]) > longest)
			longest = strlen(dirs[i]);
	return longest;
}

bool is_system_dir(const char *path)
{
	size_t parent = nearest(path, parents, COUNT(parents));

	if (path_is_within(path, "/dev/shm"))
		return false;
	return strcmp(path, "/") == 0 || parent == strlen(path) ||
	       nearest(path, trees, COUNT(trees)) > parent;
}

char *workdir_refusal(const char *dir, const char *home)
{
	AUTO_FREE char *real = home ? realpath(home, NULL) : NULL;
	bool holds_home =
		strcmp(dir, "/") == 0 || (home && path_is_within(real ? real : home, dir));

	if (!holds_home && !is_system_dir(dir))
		return NULL;
	return xasprintf("$WORKDIR would be %.600s, which %s; change to a project's directory, or "
			 "say that you mean it with --var WORKDIR=%.600s",
			 dir, holds_home ? "holds your home directory" : "is a system directory",
			 dir);
}
