#include "audit/recover.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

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
	AUTO_FREE char *aside = aside_name(segment_name(number, compressed, name), 0, DAMAGED);

	if (renameat(dir->fd, name, dir->fd, aside) < 0 || fsync(dir->fd) < 0)
		return fail_errno(err, "cannot set aside %s/%s, which is damaged", dir->path, name);
	return 0;
}

static void replay_frame(const struct segment *segment, const struct checkpoint *latest,
			 struct ledger *ledger, struct log_end *end)
{
	AUTO(checkpoint_clear) struct checkpoint found = { 0 };
	const Bailiff__Frame *frame = segment->frame;
	struct error ignored;

	if (segment->event) {
		ledger_add(ledger, segment->event, frame->event.data, frame->event.len);
		end->first_time = end->first_time ? end->first_time : segment->event->time;
		if (latest->size == ledger->tree.size &&
		    strcmp(latest->log_id, ledger->log_id) == 0)
			end->altered |= !checkpoint_matches(latest, &ledger->tree, &ledger->hasher);
	} else if (frame->kind_case == BAILIFF__FRAME__KIND_CHECKPOINT) {
		end->sealed = ledger->tree.size;
		end->altered |= checkpoint_parse(frame->checkpoint.data, frame->checkpoint.len,
						 &found, &ignored) < 0 ||
				!checkpoint_matches(&found, &ledger->tree, &ledger->hasher);
	}
	end->altered |= frame->kind_case == BAILIFF__FRAME__KIND_SUBTREE;
}

/* Fails with EBADMSG if the segment as a whole is of no use. */
static int replay(const struct log_dir *dir, uint64_t number, const struct checkpoint *latest,
		  struct ledger *ledger, struct log_end *out, struct error *err)
{
	AUTO(segment_close_auto) struct segment *segment = NULL;
	struct log_end end = { .segment = number };
	int result;

	if (segment_open(dir, number, &segment, err) < 0 ||
	    ledger_restore(ledger, segment, err) < 0)
		return -1;
	end.header_size = segment->offset;
	end.sealed = ledger->tree.size;
	while ((result = segment_read(segment, err)) == SEGMENT_FRAME) {
		replay_frame(segment, latest, ledger, &end);
		/* Only a bundle skips records, and no writer may go on from one. */
		segment->next_seq = ledger->tree.size + 1;
	}
	if (result < 0 && (err->code != EBADMSG || segment->compressed))
		return -1;
	if (result != SEGMENT_END &&
	    set_tail_aside(dir, segment, result < 0 ? DAMAGED : TORN, err) < 0)
		return -1;
	end.size = segment->offset;
	if (segment->compressed)
		end = (struct log_end){ number + 1, .sealed = end.sealed, .altered = end.altered };
	*out = end;
	return 0;
}

int log_recover(const struct log_dir *dir, const struct checkpoint *latest, struct ledger *ledger,
		struct log_end *end, struct error *err)
{
	struct segment_span span;

	*end = (struct log_end){ .segment = 1 };
	for (;;) {
		if (log_dir_span(dir, 1, UINT64_MAX, &span, err) < 0)
			return -1;
		if (!span.last || replay(dir, span.last, latest, ledger, end, err) == 0)
			break;
		if (err->code != EBADMSG || set_segment_aside(dir, span.last, err) < 0)
			return -1;
		ledger_reset(ledger);
	}
	end->uncompressed = span.first_plain && span.first_plain < end->segment;
	return 0;
}
