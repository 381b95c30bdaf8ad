/* Tracks the free space on the log's disk, and the writer's use of its reserve (reserve.h). */
#include <errno.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#include "log/store/writer.h"
#include "log/store/writer_state.h"

bool writer_draw(struct log_writer *writer, int code, uint64_t bytes)
{
	if (!reserve_draw(&writer->dir, code, bytes))
		return false;
	writer->reserve_left = reserve_size(&writer->dir);
	return true;
}

bool writer_draw_for_file(struct log_writer *writer, int code)
{
	struct statvfs disk;

	/* If the disk is out of inodes, freeing blocks from the reserve would not help. */
	if (fstatvfs(writer->dir.fd, &disk) == 0 && disk.f_files && !disk.f_ffree)
		return false;
	return writer_draw(writer, code, 0);
}

bool writer_draw_for_mark(struct log_writer *writer, int code)
{
	if (writer->draws_go_to_root && !log_disk_room(writer).free)
		return false;
	if (!writer_draw_for_file(writer, code))
		return false;
	writer->draws_go_to_root = !log_disk_room(writer).free;
	return !writer->draws_go_to_root;
}

void log_keep_reserve(struct log_writer *writer)
{
	writer->reserve_wanted = reserve_fill(&writer->dir);
	writer->reserve_left = reserve_size(&writer->dir);
}

unsigned log_reserve_percent(const struct log_writer *writer)
{
	uint64_t left = writer->reserve_left;

	if (!writer_is_short(writer))
		return 100;
	return 100 * (left - MIN(left, writer->used)) / writer->reserve_wanted;
}

int log_check_ready(const struct log_writer *writer, struct error *err)
{
	if (*writer->displaced.text) {
		*err = writer->displaced;
		return -1;
	}
	if (!writer_is_short(writer))
		return 0;
	errno = ENOSPC;
	return fail_errno(err, "the log in %s has only its reserve, which is kept for endings",
			  writer->dir.path);
}

struct disk_room log_disk_room(const struct log_writer *writer)
{
	struct statvfs disk;

	if (fstatvfs(writer->dir.fd, &disk) < 0 || !disk.f_blocks)
		return (struct disk_room){ UINT64_MAX, UINT64_MAX };
	return (struct disk_room){ (uint64_t)disk.f_bavail * disk.f_frsize,
				   (uint64_t)disk.f_blocks * disk.f_frsize };
}
