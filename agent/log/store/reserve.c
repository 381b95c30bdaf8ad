#include "log/store/reserve.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define RESERVE ".reserve"
/* Twice the size of the kernel's ring buffer. */
#define RESERVE_LIMIT (8 << 20)
#define DISK_DIVISOR 8
#define STEPS 8
/* A write also needs the rest of its last block, and maybe one for the filesystem's own use. */
#define DRAW_MARGIN (16 << 10)

bool is_disk_full(int code)
{
	return code == ENOSPC || code == EDQUOT;
}

uint64_t reserve_size(const struct log_dir *dir)
{
	struct stat status;

	return fstatat(dir->fd, RESERVE, &status, AT_SYMLINK_NOFOLLOW) < 0 ? 0 : status.st_size;
}

uint64_t reserve_fill(const struct log_dir *dir)
{
	uint64_t size = reserve_size(dir), step, wanted;
	AUTO_CLOSE int fd = -1;
	struct statvfs disk;
	int code;

	if (fstatvfs(dir->fd, &disk) < 0)
		return 0;
	step = MIN((uint64_t)disk.f_blocks * disk.f_frsize / DISK_DIVISOR, RESERVE_LIMIT) / STEPS;
	wanted = step * STEPS;
	if (size >= wanted)
		return wanted;
	fd = openat(dir->fd, RESERVE, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	code = fd < 0 ? errno : 0;
	/* The last step asks for a spare one, or the next record would use the reserve again. */
	while (!code && size < wanted) {
		uint64_t next = size + step < wanted ? size + step : wanted + step;

		code = posix_fallocate(fd, (off_t)size, (off_t)(next - size));
		size = code ? size : MIN(next, wanted);
	}
	if (fd >= 0 && ftruncate(fd, (off_t)size) < 0)
		return 0;
	return !code || code == EINTR || is_disk_full(code) ? wanted : 0;
}

bool reserve_draw(const struct log_dir *dir, int code, uint64_t bytes)
{
	int before = errno;
	uint64_t size = is_disk_full(code) ? reserve_size(dir) : 0;
	int fd = size ? openat(dir->fd, RESERVE, O_WRONLY | O_CLOEXEC | O_NOFOLLOW) : -1;
	bool drawn = fd >= 0 && ftruncate(fd, (off_t)(size - MIN(size, bytes + DRAW_MARGIN))) == 0;

	close_descriptor(&fd);
	errno = before;
	return drawn;
}
