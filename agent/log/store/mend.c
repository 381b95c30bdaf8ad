/* What the writer does when its files are removed, replaced or cut while it has them open. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "log/store/writer_state.h"
#include "base/clock.h"
#include "log/store/writer.h"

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

static int displaced(const struct log_dir *dir, struct error *err)
{
	return fail(err,
		    "%s was removed or replaced while the agent was writing there; restart the "
		    "agent, or end one that was started on demand with `bailiff unload`",
		    dir->path);
}

/* Only where nothing has taken its place, since that could be another log. */
static int remake_dir(struct log_writer *writer, struct error *err)
{
	AUTO(log_dir_close) struct log_dir dir = LOG_DIR_INIT;

	if (mkdirat(writer->state.fd, "log", 0700) < 0)
		return displaced(&writer->dir, err);
	if (log_dir_open(writer->state.path, &dir, err) < 0 || log_dir_lock(&dir, err) < 0)
		return -1;
	compressor_wait(&writer->compressor);
	close_descriptor(&writer->dir.fd);
	writer->dir.fd = TAKE_FD(dir.fd);
	writer->marked = UINT64_MAX;
	return 0;
}

/* The descriptor still holds every byte. Another file of that name is kept beside it. */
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

int writer_mend(struct log_writer *writer, struct error *err)
{
	char name[SEGMENT_NAME_SIZE];

	if (!is_file_at(writer->state.fd, AT_FDCWD, writer->state.path))
		return displaced(&writer->state, err);
	if (!is_file_at(writer->dir.fd, writer->state.fd, "log") && remake_dir(writer, err) < 0)
		return -1;
	if (!is_file_at(writer->fd, writer->dir.fd, segment_name(writer->segment, false, name)) &&
	    restore_segment(writer, name, err) < 0)
		return -1;
	writer_notice_cut(writer);
	return 0;
}
