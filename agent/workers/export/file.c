/* Appends JSON Lines to a file, which it opens for each batch so that logrotate may rename it. */
#include "base/file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "workers/export/sink.h"

static void encode(const struct parcel *parcel, FILE *out)
{
	json_print(parcel->body, out);
}

/* Returns where an unfinished last line starts, or the file's size if there is none. */
static off_t last_line(int fd, off_t size)
{
	char chunk[4096];

	while (size > 0) {
		size_t length = size < (off_t)sizeof(chunk) ? (size_t)size : sizeof(chunk);
		const char *newline;

		size -= (off_t)length;
		if (pread(fd, chunk, length, size) != (ssize_t)length)
			return -1;
		newline = memrchr(chunk, '\n', length);
		if (newline)
			return size + (newline - chunk) + 1;
	}
	return 0;
}

/* Removes half a record left by a crash, since it is sent again. Other text just gets a newline. */
static int repair_end(int fd, off_t size)
{
	static const char *const openings[] = { "{\"log_id\":", "{\"class_uid\":" };
	off_t start = last_line(fd, size);
	char text[16] = "";

	if (start == size)
		return 0;
	if (start < 0 || pread(fd, text, sizeof(text) - 1, start) < 0)
		return -1;
	for (size_t i = 0; i < COUNT(openings); i++)
		if (*text && strncmp(text, openings[i], strnlen(text, strlen(openings[i]))) == 0)
			return ftruncate(fd, start);
	return write_all(fd, "\n", 1);
}

static int send_batch(struct sink *sink, const struct batch *batch, struct delivery *out)
{
	const char *path = sink->settings->path;
	AUTO_CLOSE int fd = open_privileged(path, EXPORT_FILE_FLAGS);
	struct stat status;
	off_t size;

	if (fd < 0 || fstat(fd, &status) < 0)
		return fail_errno(&out->err, "cannot open %s", path);
	if (!S_ISREG(status.st_mode))
		return fail(&out->err, "%s is not a regular file", path);
	if (repair_end(fd, status.st_size) < 0 || (size = lseek(fd, 0, SEEK_END)) < 0)
		return fail_errno(&out->err, "cannot write %s", path);
	if (write_all(fd, batch->bytes, batch->size) == 0 && fdatasync(fd) == 0)
		return 0;
	error_set_errno(&out->err, "cannot write %s", path);
	if (ftruncate(fd, size) < 0)
		error_prefix(&out->err, "part of a batch stays");
	return -1;
}

const struct sink_type file_sink = { .encode = encode, .send = send_batch };
