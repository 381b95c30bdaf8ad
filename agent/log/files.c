#include "log/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"

#define CHUNK (64 << 10)

int log_dir_open(const char *state_dir, struct log_dir *dir, struct error *err)
{
	dir->path = xasprintf("%s/log", state_dir);
	dir->fd = open_privileged(dir->path, O_RDONLY | O_DIRECTORY);
	return dir->fd < 0 ? fail_errno(err, "cannot open the log in %s", dir->path) : 0;
}

int log_dir_open_path(const char *path, struct log_dir *dir, struct error *err)
{
	dir->path = xstrdup(path);
	dir->fd = open_privileged(path, O_RDONLY | O_DIRECTORY);
	return dir->fd < 0 ? fail_errno(err, "cannot open %s", path) : 0;
}

void log_dir_close(struct log_dir *dir)
{
	close_descriptor(&dir->fd);
	free(TAKE(dir->path));
}

int log_dir_lock(const struct log_dir *dir, struct error *err)
{
	if (flock(dir->fd, LOCK_EX | LOCK_NB) == 0)
		return 0;
	if (errno != EWOULDBLOCK)
		return fail_errno(err, "cannot lock %s", dir->path);
	error_set(err, EWOULDBLOCK, "another agent is writing the log in %s", dir->path);
	return -1;
}

bool is_file_at(int fd, int dir, const char *name)
{
	struct stat opened, named;

	return fstat(fd, &opened) == 0 && fstatat(dir, name, &named, 0) == 0 &&
	       opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

char *segment_name(uint64_t number, bool compressed, char name[SEGMENT_NAME_SIZE])
{
	snprintf(name, SEGMENT_NAME_SIZE, "%010" PRIu64 ".log%s", number, compressed ? ".zst" : "");
	return name;
}

/* Checks the plain file first: it is removed only after the compressed one exists. */
bool segment_exists(const struct log_dir *dir, uint64_t number)
{
	char name[SEGMENT_NAME_SIZE];

	return faccessat(dir->fd, segment_name(number, false, name), F_OK, 0) == 0 ||
	       faccessat(dir->fd, segment_name(number, true, name), F_OK, 0) == 0;
}

int log_dir_list(const struct log_dir *dir, struct strings *names, struct error *err)
{
	AUTO_CLOSE int fd = openat(dir->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO(closedir_auto) DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	if (!listing)
		return fail_errno(err, "cannot list %s", dir->path);
	fd = -1;
	for (errno = 0; (entry = readdir(listing)); errno = 0)
		strings_add(names, entry->d_name);
	return errno ? fail_errno(err, "cannot list %s", dir->path) : 0;
}

int log_dir_span(const struct log_dir *dir, uint64_t from, uint64_t to, struct segment_span *out,
		 struct error *err)
{
	AUTO(strings_clear) struct strings names = { 0 };
	struct segment_span span = { 0 };

	if (log_dir_list(dir, &names, err) < 0)
		return -1;
	VEC_EACH (item, &names) {
		uint64_t number = strtoull(*item, NULL, 10);
		char name[SEGMENT_NAME_SIZE];
		bool plain = strcmp(*item, segment_name(number, false, name)) == 0;

		if (!number || number > INT64_MAX || number < from || number > to ||
		    (!plain && strcmp(*item, segment_name(number, true, name)) != 0))
			continue;
		if (!span.first || number < span.first)
			span.first = number;
		if (plain && (!span.first_plain || number < span.first_plain))
			span.first_plain = number;
		if (number > span.last)
			span.last = number;
	}
	/* A listing can miss both names of a segment that is being compressed. */
	while (span.first > 1 && span.first > from && segment_exists(dir, span.first - 1))
		span.first--;
	*out = span;
	return 0;
}

int log_dir_create(const struct log_dir *dir, const char *name, struct error *err)
{
	int fd;

	unlinkat(dir->fd, name, 0);
	fd = openat(dir->fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0640);
	return fd < 0 ? fail_errno(err, "cannot make %s/%s", dir->path, name) : fd;
}

int log_dir_copy(int from, uint64_t offset, int to)
{
	AUTO_FREE char *chunk = xcalloc(CHUNK, 1);
	ssize_t got;

	while ((got = TEMP_FAILURE_RETRY(pread(from, chunk, CHUNK, (off_t)offset))) > 0) {
		if (write_all(to, chunk, got) < 0)
			return -1;
		offset += got;
	}
	return got < 0 ? -1 : 0;
}

int log_dir_publish(const struct log_dir *dir, int fd, const char *draft, const char *name,
		    struct error *err)
{
	if (fsync(fd) < 0 || renameat(dir->fd, draft, dir->fd, name) < 0 || fsync(dir->fd) < 0)
		return fail_errno(err, "cannot store %s/%s", dir->path, name);
	return 0;
}

int log_dir_store(const struct log_dir *dir, const char *name, const char *text, mode_t mode,
		  bool durable, struct error *err)
{
	AUTO_FREE char *draft = xasprintf("%s.tmp", name);
	AUTO_CLOSE int fd = log_dir_create(dir, draft, err);

	if (fd < 0)
		return -1;
	if (fchmod(fd, mode) < 0 || write_all(fd, text, strlen(text)) < 0 ||
	    (!durable && renameat(dir->fd, draft, dir->fd, name) < 0)) {
		error_set_errno(err, "cannot write %s/%s", dir->path, name);
		unlinkat(dir->fd, draft, 0);
		return -1;
	}
	return durable ? log_dir_publish(dir, fd, draft, name, err) : 0;
}
