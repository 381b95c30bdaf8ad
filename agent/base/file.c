#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/memory.h"

const char *state_dir(const char *flag)
{
	const char *variable = getenv("BAILIFF_STATE_DIR");

	if (flag)
		return flag;
	return variable && *variable ? variable : DEFAULT_STATE_DIR;
}

int read_all(int fd, const char *path, size_t limit, char **out, size_t *size, struct error *err)
{
	AUTO_FREE char *bytes = NULL;
	size_t used = 0, capacity = 0;

	for (;;) {
		ssize_t got;

		if (used == capacity) {
			capacity = capacity * 2 + 4096;
			bytes = xreallocarray(bytes, capacity + 1, 1);
		}
		got = read(fd, bytes + used, capacity - used);
		if (got < 0 && errno == EINTR)
			continue;
		if (got < 0)
			return fail_errno(err, "cannot read %s", path);
		if (got == 0)
			break;
		used += got;
		if (used > limit) {
			error_set(err, EFBIG, "%s is over the limit of %zu bytes", path, limit);
			return -1;
		}
	}
	bytes[used] = '\0';
	if (size)
		*size = used;
	*out = TAKE(bytes);
	return 0;
}

int file_read(int dir, const char *path, size_t limit, char **out, size_t *size, struct error *err)
{
	AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	if (fd < 0)
		return fail_errno(err, "cannot open %s", path);
	return read_all(fd, path, limit, out, size, err);
}

int boot_id_read(char **out, struct error *err)
{
	if (file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", BOOT_ID_LIMIT, out, NULL, err) <
	    0)
		return -1;
	(*out)[strcspn(*out, "\n")] = '\0';
	return 0;
}

int file_write(int dir, const char *path, const char *text, struct error *err)
{
	AUTO_CLOSE int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);

	if (fd < 0 || write_all(fd, text, strlen(text)) < 0)
		return fail_errno(err, "cannot write \"%s\" to %s", text, path);
	return 0;
}

int write_all(int fd, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t wrote = write(fd, (const char *)bytes + done, size - done);

		if (wrote < 0 && errno != EINTR)
			return -1;
		if (wrote > 0)
			done += wrote;
	}
	return 0;
}

int make_dirs(const char *path, mode_t mode, struct error *err)
{
	AUTO_FREE char *partial = xstrdup(path);

	for (char *at = partial; *at; at++) {
		if (at == partial || *at != '/' || !at[strspn(at, "/")])
			continue;
		*at = '\0';
		if (mkdir(partial, 0755) < 0 && errno != EEXIST)
			return fail_errno(err, "cannot make the directory %s", partial);
		*at = '/';
	}
	if (mkdir(path, mode) < 0 && errno != EEXIST)
		return fail_errno(err, "cannot make the directory %s", path);
	return 0;
}

int open_no_links(const char *path, int flags)
{
	struct open_how how = { .flags = flags | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS };

	return syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
}

char *descriptor_path(int fd)
{
	return xasprintf("/proc/self/fd/%d", fd);
}

int open_in_root(const char *root, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
	AUTO_CLOSE int top = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO_CLOSE int found = top < 0 ? -1 : syscall(SYS_openat2, top, path, &how, sizeof(how));
	AUTO_FREE char *again = descriptor_path(found);
	struct stat status;

	/*
	 * Check the type before really opening it: opening a device can act, and a FIFO can hang.
	 */
	if (found < 0 || fstat(found, &status) < 0 || !S_ISREG(status.st_mode))
		return -1;
	return open(again, O_RDONLY | O_CLOEXEC);
}

char *absolute_path(const char *path)
{
	AUTO_FREE char *here = path[0] == '/' ? NULL : getcwd(NULL, 0);

	return here ? xasprintf("%s/%s", here, path) : xstrdup(path);
}

char *path_clean(const char *path)
{
	AUTO_FREE char *copy = xstrdup(path), *cleaned = xcalloc(strlen(path) + 2, 1);
	char *end = cleaned;

	for (char *rest = copy, *name; (name = strsep(&rest, "/"));) {
		if (strcmp(name, "..") == 0)
			return NULL;
		if (*name && strcmp(name, ".") != 0)
			end = stpcpy(stpcpy(end, "/"), name);
	}
	return TAKE(cleaned);
}

bool same_file(const char *one, const char *other)
{
	struct stat first, second;

	return stat(one, &first) == 0 && stat(other, &second) == 0 &&
	       first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

const char *path_beneath(const char *path, const char *dir)
{
	size_t length = strcmp(dir, "/") == 0 ? 0 : strlen(dir);

	if (strncmp(path, dir, length) != 0 || (path[length] && path[length] != '/'))
		return NULL;
	return path + length;
}

bool path_is_within(const char *path, const char *dir)
{
	return path_beneath(path, dir) != NULL;
}

static int open_directly(const char *path, int flags)
{
	return open(path, flags | O_CLOEXEC, 0600);
}

int (*open_privileged)(const char *path, int flags) = open_directly;

int file_read_privileged(const char *path, size_t limit, char **out, size_t *size,
			 struct error *err)
{
	AUTO_CLOSE int fd = open_privileged(path, O_RDONLY | O_NOCTTY);

	if (fd < 0)
		return fail_errno(err, "cannot open %s", path);
	return read_all(fd, path, limit, out, size, err);
}

void file_glob(const char *pattern, struct strings *paths)
{
	glob_t found;

	if (glob(pattern, 0, NULL, &found) != 0)
		return;
	for (size_t i = 0; i < found.gl_pathc; i++)
		strings_add(paths, found.gl_pathv[i]);
	globfree(&found);
}
