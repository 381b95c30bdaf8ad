#include "log/query/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "log/query/feed.h"
#include "log/store/segment.h"

#define ASK_EVERY_MS 1000

struct log_reader {
	struct feed feed; /* if it has a stream, none of the rest is used */
	struct log_dir dir;
	struct log_position at;  /* where to start, while `segment` is NULL */
	struct segment *segment; /* NULL until it is needed, and if it cannot be opened */
	bool closed;             /* a later segment has been seen, so this one is complete */
	bool reported;           /* the damage at this position has been reported */
	bool at_header;          /* the segment's first frame has yet to be returned */
	bool listed;             /* the directory held no later segment when this one was entered */
	char *log_id;
	uint64_t asked_ms; /* when log_reader_is_stale() last asked another process */
	uint64_t next_seq; /* the seq that the next segment must start with, or 0 */
};

int log_reader_open(const char *state_dir, const struct log_position *from, struct log_reader **out,
		    struct error *err)
{
	AUTO(log_reader_close_auto) struct log_reader *reader = xcalloc(1, sizeof(*reader));
	struct segment_span span;

	if (feed_open) {
		int socket = feed_open(from, err);

		reader->dir = LOG_DIR_INIT;
		if (socket < 0)
			return -1;
		reader->feed.stream = fdopen(socket, "r");
		if (!reader->feed.stream)
			abort();
		*out = TAKE(reader);
		return 0;
	}
	if (log_dir_open(state_dir, &reader->dir, err) < 0)
		return -1;
	if (from && from->segment && segment_exists(&reader->dir, from->segment)) {
		reader->at = *from;
	} else {
		if (log_dir_span(&reader->dir, 1, UINT64_MAX, &span, err) < 0)
			return -1;
		if (!span.first) {
			error_set(err, ENOENT, "there is no log in %s", reader->dir.path);
			return -1;
		}
		reader->at = from && from->segment ? *from : (struct log_position){ span.first, 0 };
	}
	*out = TAKE(reader);
	return 0;
}

void log_reader_close(struct log_reader *reader)
{
	if (!reader)
		return;
	feed_close(&reader->feed);
	segment_close(reader->segment);
	log_dir_close(&reader->dir);
	free(reader->log_id);
	free(reader);
}

const char *log_reader_id(const struct log_reader *reader)
{
	if (reader->feed.item)
		return reader->feed.item->log_id;
	return reader->log_id ? reader->log_id : "";
}

struct log_position log_reader_position(const struct log_reader *reader)
{
	if (reader->feed.stream)
		return reader->feed.position;
	if (!reader->segment)
		return reader->at;
	return (struct log_position){ reader->segment->number, segment_position(reader->segment) };
}

static int enter_segment(struct log_reader *reader, struct error *err)
{
	AUTO(segment_close_auto) struct segment *segment = NULL;
	char name[SEGMENT_NAME_SIZE];
	uint64_t expected = TAKE_AS(reader->next_seq, 0);
	bool follows;

	if (segment_open(&reader->dir, reader->at.segment, &segment, err) < 0) {
		if (err->code == ENOENT)
			error_set(err, EBADMSG, "the segment %s/%s is missing", reader->dir.path,
				  segment_name(reader->at.segment, false, name));
		return -1;
	}
	follows = !expected || (expected == segment->first_seq &&
				(strcmp(log_reader_id(reader), segment->log_id) == 0 ||
				 strcmp(log_reader_id(reader), segment->previous_log_id) == 0));
	if (segment_seek(segment, reader->at.offset, err) < 0)
		return -1;
	free(reader->log_id);
	reader->log_id = xstrdup(segment->log_id);
	reader->segment = TAKE(segment);
	reader->at_header = reader->at.offset == 0;
	if (follows)
		return 0;
	error_set(err, EBADMSG,
		  "%s does not follow the segment before it, which ends at record %" PRIu64
		  ": it starts at record %" PRIu64 " of log %s",
		  reader->segment->path, expected - 1, reader->segment->first_seq, reader->log_id);
	return -1;
}

/* Reopens the segment if the writer has recreated it, as it does when one is removed. */
static bool reopen(struct log_reader *reader)
{
	AUTO(segment_close_auto) struct segment *segment = NULL;
	struct error ignored;

	if (!segment_is_replaced(reader->segment, &reader->dir) ||
	    segment_open(&reader->dir, reader->at.segment, &segment, &ignored) < 0 ||
	    strcmp(segment->log_id, reader->log_id) != 0 ||
	    segment_seek(segment, reader->segment->offset, &ignored) < 0)
		return false;
	segment->next_seq = reader->segment->next_seq;
	segment_close(reader->segment);
	reader->segment = TAKE(segment);
	return true;
}

static int read_on(struct log_reader *reader, struct error *err)
{
	int result = segment_read(reader->segment, err);

	if ((result == SEGMENT_END || result == SEGMENT_PARTIAL) && reopen(reader))
		result = segment_read(reader->segment, err);
	if (result >= 0 || err->code != EBADMSG || !reader->reported ||
	    !segment_skip_damage(reader->segment))
		return result;
	reader->reported = false;
	return segment_read(reader->segment, err);
}

/* The next frame of the present segment, with segment_read()'s results. */
static int read_here(struct log_reader *reader, struct error *err)
{
	int result = reader->segment ? 0 : enter_segment(reader, err);

	/* After reporting that a segment does not follow the last, we can still read it. */
	if (result < 0 && reader->segment)
		return -1;
	if (result == 0)
		result = TAKE_AS(reader->at_header, false) ? SEGMENT_FRAME : read_on(reader, err);
	if (result == SEGMENT_PARTIAL && reader->closed)
		result = segment_damaged(reader->segment, "a frame is cut short", err);
	if (result < 0 && err->code == EBADMSG && TAKE_AS(reader->reported, true))
		return SEGMENT_END;
	if (result == SEGMENT_FRAME)
		reader->reported = false;
	return result;
}

/* Sets `*later` to the number of the first segment after the present one, or to 0. */
static int find_later(struct log_reader *reader, uint64_t *later, struct error *err)
{
	struct segment_span span;

	*later = reader->at.segment + 1;
	if (segment_exists(&reader->dir, *later))
		return 0;
	/*
	 * Avoids listing the directory at every write. Retention removes segments in order, so
	 * while this one exists, the next cannot have been removed.
	 */
	*later = 0;
	if (reader->listed && segment_exists(&reader->dir, reader->at.segment))
		return 0;
	if (log_dir_span(&reader->dir, reader->at.segment + 1, UINT64_MAX, &span, err) < 0)
		return -1;
	*later = span.first;
	reader->listed = !span.first;
	return 0;
}

static void leave_segment(struct log_reader *reader, uint64_t later)
{
	/* Tries only the first of several missing segments, so that the gap is reported once. */
	reader->at = (struct log_position){ reader->segment ? reader->at.segment + 1 : later, 0 };
	reader->next_seq = reader->segment && !reader->reported ? reader->segment->next_seq : 0;
	reader->closed = reader->reported = reader->listed = false;
	segment_close(TAKE(reader->segment));
}

int log_read_frame(struct log_reader *reader, const Bailiff__Frame **frame,
		   const Bailiff__Event **event, struct error *err)
{
	if (reader->feed.stream) {
		*frame = NULL;
		return feed_read(&reader->feed, event, err);
	}
	for (;;) {
		int result = read_here(reader, err);
		uint64_t later;

		if (result < 0)
			return -1;
		if (result == SEGMENT_FRAME) {
			*frame = reader->segment->frame;
			*event = reader->segment->event;
			return 1;
		}
		if (find_later(reader, &later, err) < 0)
			return -1;
		if (!later)
			return 0;
		/* The writer may have finished this segment since the read, so look once more. */
		if (TAKE_AS(reader->closed, true))
			leave_segment(reader, later);
	}
}

int log_read(struct log_reader *reader, const Bailiff__Event **event, struct error *err)
{
	const Bailiff__Frame *frame;
	int result;

	do
		result = log_read_frame(reader, &frame, event, err);
	while (result > 0 && !*event);
	return result;
}

/* Only the open segment needs this: the writer syncs each one before it starts the next. */
int log_reader_sync(const struct log_reader *reader, struct error *err)
{
	char name[SEGMENT_NAME_SIZE];
	AUTO_CLOSE int fd = openat(reader->dir.fd, segment_name(reader->at.segment, false, name),
				   O_RDONLY | O_CLOEXEC | O_NONBLOCK);

	if (fd < 0 ? errno == ENOENT : fdatasync(fd) == 0 || errno == EINVAL || errno == EROFS)
		return 0;
	return fail_errno(err, "cannot sync %s/%s", reader->dir.path, name);
}

bool log_reader_is_stale(struct log_reader *reader)
{
	AUTO_CLOSE int fd = -1;
	struct stat opened, named;

	if (fstat(reader->dir.fd, &opened) < 0)
		return false;
	if (stat(reader->dir.path, &named) < 0) {
		/* A worker may not search the parents, so it has the directory opened for it. */
		if (errno != EACCES || monotonic_ms() < reader->asked_ms + ASK_EVERY_MS)
			return false;
		reader->asked_ms = monotonic_ms();
		fd = open_privileged(reader->dir.path, O_RDONLY | O_DIRECTORY);
		if (fd < 0 || fstat(fd, &named) < 0)
			return errno == ENOENT || errno == ENOTDIR;
	}
	return opened.st_dev != named.st_dev || opened.st_ino != named.st_ino;
}

int log_reader_dir(const struct log_reader *reader)
{
	return reader->dir.fd;
}
