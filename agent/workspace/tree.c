#include "workspace/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/limits.h>
#include <linux/openat2.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "base/text.h"

#define CHUNK (64 << 10)

int tree_open(int top, const char *path, int flags)
{
	struct open_how how = {
		.flags = flags | O_NOFOLLOW | O_CLOEXEC,
		.resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV,
	};

	return syscall(SYS_openat2, top, path, &how, sizeof(how));
}

int tree_open_parent(int top, const char *path)
{
	AUTO_FREE char *parent = tree_parent(path);

	return tree_open(top, parent, O_PATH | O_DIRECTORY);
}

int tree_reopen(int fd)
{
	AUTO_FREE char *again = descriptor_path(fd);
	struct stat status;

	if (fstat(fd, &status) < 0)
		return -1;
	if (S_ISLNK(status.st_mode))
		return fcntl(fd, F_DUPFD_CLOEXEC, 0);
	errno = ESTALE;
	return S_ISREG(status.st_mode) ? open(again, O_RDONLY | O_CLOEXEC) : -1;
}

int tree_open_contents(int top, const char *path)
{
	AUTO_CLOSE int fd = tree_open(top, path, O_PATH);

	return fd < 0 ? -1 : tree_reopen(fd);
}

bool tree_is_missing(int code)
{
	return code == ENOENT || code == ENOTDIR || code == ELOOP;
}

int tree_list(int top, const char *path, struct strings *names)
{
	int fd = tree_open(top, path, O_RDONLY | O_DIRECTORY);
	AUTO(closedir_auto) DIR *dir = fd < 0 ? NULL : fdopendir(fd);
	struct dirent *entry;

	if (!dir)
		return -1;
	while (errno = 0, (entry = readdir(dir)))
		if (!is(entry->d_name, ".") && !is(entry->d_name, ".."))
			strings_add(names, entry->d_name);
	if (errno)
		return -1;
	strings_sort_unique(names);
	return 0;
}

/* Empties a directory of `top`. Its subdirectories move up into `top`, under numbers. */
static int flatten(int top, const char *name, unsigned long *serial)
{
	AUTO(strings_clear) struct strings names = { 0 };
	AUTO_CLOSE int dir = tree_open(top, name, O_PATH | O_DIRECTORY);

	if (dir < 0 || tree_list(dir, ".", &names) < 0)
		return -1;
	VEC_EACH (inner, &names) {
		int result = unlinkat(dir, *inner, 0);

		while (result < 0 && (errno == EISDIR || errno == EEXIST)) {
			AUTO_FREE char *number = xasprintf("%lu", ++*serial);

			result = renameat2(dir, *inner, top, number, RENAME_NOREPLACE);
		}
		if (result < 0)
			return -1;
	}
	return unlinkat(top, name, AT_REMOVEDIR);
}

/* nftw() and fts both fail on a tree whose paths are longer than a workload can make them. */
int tree_remove(int dir, const char *name)
{
	AUTO_CLOSE int top = openat(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	unsigned long serial = 0;

	if (top < 0)
		return errno == ENOENT ? 0 : -1;
	for (;;) {
		AUTO(strings_clear) struct strings names = { 0 };

		if (tree_list(top, ".", &names) < 0)
			return errno == ENOENT ? 0 : -1;
		if (!names.count)
			return unlinkat(dir, name, AT_REMOVEDIR) < 0 && errno != ENOENT ? -1 : 0;
		VEC_EACH (inner, &names)
			if (unlinkat(top, *inner, 0) < 0 &&
			    (errno != EISDIR || flatten(top, *inner, &serial) < 0))
				return -1;
	}
}

bool tree_is_at(int fd, const char *path)
{
	AUTO_FREE char *own = descriptor_path(fd);

	return same_file(own, path);
}

void tree_allow_descriptors(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

char *tree_join(const char *dir, const char *name)
{
	return is(dir, ".") ? xstrdup(name) : xasprintf("%s/%s", dir, name);
}

char *tree_parent(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? xmemdup(path, slash - path) : xstrdup(".");
}

char *tree_link_text(int fd)
{
	char text[PATH_MAX];
	ssize_t size = readlinkat(fd, "", text, sizeof(text));

	return size < 0 ? NULL : xmemdup(text, size);
}

bool tree_path_is_sound(const char *path)
{
	if (strlen(path) >= PATH_MAX)
		return false;
	for (;; path++) {
		size_t length = strcspn(path, "/");

		if (length <= 2 && strspn(path, ".") == length)
			return false;
		path += length;
		if (!*path)
			return true;
	}
}

int tree_copy_data(int from, int to)
{
	off_t at = 0, size = lseek(from, 0, SEEK_END);

	if (size < 0)
		return -1;
	while ((at = lseek(from, at, SEEK_DATA)) >= 0) {
		off_t end = lseek(from, at, SEEK_HOLE);

		if (end < 0 || lseek(to, at, SEEK_SET) < 0)
			return -1;
		while (at < end) {
			errno = ESTALE; /* if it has shrunk */
			if (sendfile(to, from, &at, end - at) <= 0)
				return -1;
		}
	}
	return errno == ENXIO ? ftruncate(to, size) : -1;
}

static int remove_attribute(int fd, const char *name)
{
	return fremovexattr(fd, name) < 0 && errno != ENODATA && errno != ENOTSUP ? -1 : 0;
}

int tree_copy_attributes(int from, int to)
{
	AUTO_FREE char *names = xcalloc(XATTR_LIST_MAX + XATTR_SIZE_MAX, 1);
	char *value = names + XATTR_LIST_MAX;
	ssize_t length = flistxattr(from, names, XATTR_LIST_MAX);

	if (length < 0 && errno != ENOTSUP)
		return -1;
	/* It may have inherited these from the directory that it was made in. */
	if (remove_attribute(to, "system.posix_acl_access") < 0 ||
	    remove_attribute(to, "system.posix_acl_default") < 0)
		return -1;
	if (length < 0)
		return 0;
	for (const char *name = names; name < names + length; name += strlen(name) + 1) {
		ssize_t size;

		if (!starts_with(name, "user.") && !starts_with(name, "system.posix_acl_"))
			continue;
		size = fgetxattr(from, name, value, XATTR_SIZE_MAX);
		if (size < 0 || (fsetxattr(to, name, value, size, 0) < 0 && errno != ENOTSUP))
			return -1;
	}
	return 0;
}

static int same_data(int one, int other)
{
	AUTO_FREE char *bytes = xcalloc(2, CHUNK);

	for (off_t at = 0;;) {
		ssize_t size = pread(one, bytes, CHUNK, at);
		ssize_t other_size = pread(other, bytes + CHUNK, CHUNK, at);

		if (size < 0 || other_size < 0)
			return -1;
		if (size != other_size || memcmp(bytes, bytes + CHUNK, size) != 0)
			return 0;
		if (!size)
			return 1;
		at += size;
	}
}

int tree_same_contents(int one, int other)
{
	AUTO_FREE char *text = tree_link_text(one), *other_text = tree_link_text(other);

	return text || other_text ? other_text && is(text, other_text) : same_data(one, other);
}
