/* What the writer does when its files are removed, replaced or cut while it has them open. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "log/store/writer.h"
#include "log/store/writer_state.h"

#define DRAFT "mend.tmp"

static void raise_alarm(struct log_writer *writer, const char *what)
{
	char name[SEGMENT_NAME_SIZE];

	free(writer->alarm);
	writer->alarm = xasprintf("the open segment %s/%s %s", writer->dir.path,
				  segment_name(writer->segment, false, name), what);
}

void writer_notice_cut(struct log_writer *writer)
{
	struct stat status;

	if (fstat(writer->fd, &status) < 0 || (uint64_t)status.st_size >= writer->written)
		return;
	raise_alarm(writer, "was cut short, and records are gone");
	writer->close_at = 0;
}

/* Switches to the directory `fd`, which was made because ours was removed. Takes `fd`. */
static void use_dir(struct log_writer *writer, int fd)
{
	compressor_wait(&writer->compressor);
	close_descriptor(&writer->dir.fd);
	writer->dir.fd = fd;
	writer->marked = UINT64_MAX;
}

/* Rewrites a removed segment from our descriptor. A file that took its name is renamed. */
static int restore_segment(struct log_writer *writer, const char *name, struct error *err)
{
	const struct log_dir *dir = &writer->dir;
	AUTO_FREE char *aside = xasprintf("%s.0.%" PRIu64 ".replaced", name, time_now_ns());
	AUTO_CLOSE int fd = log_dir_create(dir, DRAFT, err);

	if (fd < 0)
		return -1;
	if (log_dir_copy(writer->fd, 0, fd) < 0 ||
	    (renameat(dir->fd, name, dir->fd, aside) < 0 && errno != ENOENT)) {
		error_set_errno(err, "cannot write %s/%s again, which was removed", dir->path,
				name);
		unlinkat(dir->fd, DRAFT, 0);
		return -1;
	}
	if (log_dir_publish(dir, fd, DRAFT, name, err) < 0)
		return -1;
	close_descriptor(&writer->fd);
	writer->fd = TAKE_FD(fd);
	raise_alarm(writer, "was removed or replaced, and has been written again in full");
	return 0;
}

int writer_repair(struct log_writer *writer, struct error *err)
{
	char name[SEGMENT_NAME_SIZE];
	int fresh = -1;

	if (writer->state_access->check(writer->state_access, &fresh, err) < 0)
		return -1;
	if (fresh >= 0)
		use_dir(writer, fresh);
	if (!is_file_at(writer->fd, writer->dir.fd, segment_name(writer->segment, false, name)) &&
	    restore_segment(writer, name, err) < 0)
		return -1;
	writer_notice_cut(writer);
	return 0;
}
