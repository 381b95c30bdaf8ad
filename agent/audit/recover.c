#include "audit/recover.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"

#define DRAFT "aside.tmp"
#define CHUNK (64 << 10)

/* The time keeps apart two faults at one place. */
static char *aside_name(const char *name, uint64_t offset, const char *kind)
{
	return xasprintf("%s.%" PRIu64 ".%" PRIu64 ".%s" UNRECORDED, name, offset, time_now_ns(),
			 kind);
}

static int copy_tail(int from, uint64_t offset, int to)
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

static int set_tail_aside(const struct log_dir *dir, const struct segment *segment,
			  const char *kind, struct error *err)
{
	char name[SEGMENT_NAME_SIZE];
	AUTO_FREE char *aside =
		aside_name(segment_name(segment->number, false, name), segment->offset, kind);
	AUTO_CLOSE int from = openat(dir->fd, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
	AUTO_CLOSE int to = -1;

	if (from < 0)
		return fail_errno(err, "cannot open %s", segment->path);
	to = log_dir_create(dir, DRAFT, err);
	if (to < 0)
		return -1;
	if (copy_tail(from, segment->offset, to) < 0) {
		error_set_errno(err, "cannot set aside the %s end of %s", kind, segment->path);
		unlinkat(dir->fd, DRAFT, 0);
		return -1;
	}
	if (log_dir_publish(dir, to, DRAFT, aside, err) < 0)
		return -1;
	if (ftruncate(from, (off_t)segment->offset) < 0 || fsync(from) < 0)
		return fail_errno(err, "cannot cut the %s end off %s", kind, segment->path);
	return 0;
}

static int set_segment_aside(const struct log_dir *dir, uint64_t number, struct error *err)
{
	char name[SEGMENT_NAME_SIZE];
	bool compressed = faccessat(dir->fd, segment_name(number, false, name), F_OK, 0) < 0;
	AUTO_FREE char *aside = aside_name(segment_name(number, compressed, name), 0, "damaged");

	if (renameat(dir->fd, name, dir->fd, aside) < 0 || fsync(dir->fd) < 0)
		return fail_errno(err, "cannot set aside %s/%s, which is damaged", dir->path, name);
	return 0;
}

/* Fails with EBADMSG if the segment as a whole is of no use. */
static int replay(const struct log_dir *dir, uint64_t number, struct ledger *ledger,
		  struct log_end *end, struct error *err)
{
	AUTO(segment_close_auto) struct segment *segment = NULL;
	uint64_t header_size;
	int result;

	if (segment_open(dir, number, &segment, err) < 0 ||
	    ledger_restore(ledger, segment, err) < 0)
		return -1;
	header_size = segment->offset;
	while ((result = segment_read(segment, err)) == SEGMENT_FRAME)
		if (segment->event)
			ledger_add(ledger, segment->event, segment->frame->event.data,
				   segment->frame->event.len);
	if (result < 0 && (err->code != EBADMSG || segment->compressed))
		return -1;
	if (result != SEGMENT_END &&
	    set_tail_aside(dir, segment, result < 0 ? "damaged" : "torn", err) < 0)
		return -1;
	if (segment->compressed)
		*end = (struct log_end){ .segment = number + 1 };
	else
		*end = (struct log_end){ number, header_size, segment->offset, false };
	return 0;
}

int log_recover(const struct log_dir *dir, struct ledger *ledger, struct log_end *end,
		struct error *err)
{
	struct segment_span span;

	*end = (struct log_end){ .segment = 1 };
	for (;;) {
		if (log_dir_span(dir, 1, UINT64_MAX, &span, err) < 0)
			return -1;
		if (!span.last || replay(dir, span.last, ledger, end, err) == 0)
			break;
		if (err->code != EBADMSG || set_segment_aside(dir, span.last, err) < 0)
			return -1;
		ledger_reset(ledger);
	}
	end->uncompressed = span.first_plain && span.first_plain < end->segment;
	return 0;
}
