#include "base/file_time.h"

#include <fcntl.h>
#include <linux/magic.h>

#include "base/clock.h"

bool file_times_are_exact(const struct statx *status, const struct statfs *filesystem)
{
	switch (filesystem->f_type) {
	case EXT4_SUPER_MAGIC:
	case XFS_SUPER_MAGIC:
	case BTRFS_SUPER_MAGIC:
	case F2FS_SUPER_MAGIC:
	case TMPFS_MAGIC:
	case OVERLAYFS_SUPER_MAGIC:
		/* Small inodes of ext4 have room for neither nanoseconds nor a time of birth. */
		return status->stx_mask & STATX_BTIME;
	default:
		return false;
	}
}

bool open_file_times_are_exact(int fd)
{
	struct statfs filesystem;
	struct statx status;

	return fstatfs(fd, &filesystem) == 0 &&
	       statx(fd, "", AT_EMPTY_PATH, STATX_BTIME, &status) == 0 &&
	       file_times_are_exact(&status, &filesystem);
}

/* An exact time may be a whole second too: with HPET as the clock, one tick in 250 is. */
uint64_t file_time_latest(uint64_t time, bool exact)
{
	return exact || time % NS_PER_SECOND ? time : time + NS_PER_SECOND - 1;
}
