#include "log/query/lookup.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/text.h"
#include "log/query/feed.h"
#include "log/query/reader.h"
#include "log/seal/checkpoint.h"
#include "log/store/index.h"
#include "log/store/segment.h"

struct search {
	const char *wanted;
	char *id;     /* the best match so far */
	uint64_t seq; /* of one of its records */
	bool started; /* its start record was seen, at `first` */
	struct log_position first;
	struct log_position damage; /* the last place where records are unreadable or cut off */
	struct checkpoint latest;   /* all zeroes once the newest segment has been searched */
};

static void search_clear(struct search *search)
{
	free(search->id);
	checkpoint_clear(&search->latest);
}

/* Sandboxes of one name never overlap, so the latest record tells, even if its start is lost. */
static void consider(struct search *search, const Bailiff__Event *event,
		     struct log_position position)
{
	if (!*event->sandbox_id || (strcmp(event->sandbox, search->wanted) != 0 &&
				    strcmp(event->sandbox_id, search->wanted) != 0))
		return;
	if (!is(search->id, event->sandbox_id)) {
		if (search->id && event->seq <= search->seq)
			return;
		free(search->id);
		search->id = xstrdup(event->sandbox_id);
		search->seq = event->seq;
		search->started = false;
		search->first = (struct log_position){ 0 };
	}
	if (position.segment && event_starts_sandbox(event)) {
		search->started = true;
		search->first = position;
	}
}

static void note_damage(struct search *search, struct log_position position)
{
	if (log_position_before(search->damage, position))
		search->damage = position;
}

static void consider_live(struct search *search, const Bailiff__Frame *frame)
{
	if (frame->kind_case != BAILIFF__FRAME__KIND_HEADER)
		return;
	for (size_t i = 0; i < frame->header->n_live; i++)
		if (frame->header->live[i]->start)
			consider(search, frame->header->live[i]->start, (struct log_position){ 0 });
}

static int search_segment(const struct log_dir *dir, uint64_t number, struct search *search,
			  struct error *err)
{
	AUTO(segment_close_auto) struct segment *segment = NULL;

	if (segment_open(dir, number, &segment, err) < 0)
		return -1;
	for (;;) {
		struct log_position position = { number, segment->offset };
		int result;

		consider_live(search, segment->frame);
		result = segment_read_frame(segment, err);
		while (result < 0 && err->code == EBADMSG && segment_skip_damage(segment)) {
			note_damage(search, position);
			result = segment_read_frame(segment, err);
		}
		if (result != SEGMENT_FRAME && is(search->latest.log_id, segment->log_id) &&
		    search->latest.size >= segment->next_seq)
			note_damage(search, position);
		if (result != SEGMENT_FRAME)
			return result < 0 ? -1 : 0;
		if (segment->event)
			consider(search, segment->event, position);
	}
}

/* Reads a segment's index from the next one's header. It is NULL or points into `*next`. */
static const Bailiff__SegmentIndex *read_index(const struct log_dir *dir, uint64_t number,
					       struct segment **next)
{
	struct error ignored;

	if (segment_open(dir, number + 1, next, &ignored) < 0)
		return NULL;
	return (*next)->frame->header->previous;
}

static bool may_start_in(const struct log_dir *dir, uint64_t number, const char *wanted)
{
	AUTO(segment_close_auto) struct segment *next = NULL;

	return stored_index_may_start(read_index(dir, number, &next), wanted);
}

/* Refreshes `span`, and returns whether retention has dropped all that it used to cover. */
static bool was_overtaken(const struct log_dir *dir, struct segment_span *span)
{
	uint64_t last = span->last;
	struct error ignored;

	return log_dir_span(dir, 1, UINT64_MAX, span, &ignored) == 0 && span->first > last;
}

/* A feed has no headers, so this reads all of it. */
static int find_in_feed(const char *name_or_id, struct found_sandbox *out, struct error *err)
{
	AUTO(log_reader_close_auto) struct log_reader *reader = NULL;
	struct log_position before = { 0 };
	const Bailiff__Event *event;
	int result;

	if (log_reader_open(NULL, NULL, &reader, err) < 0)
		return -1;
	while ((result = log_read(reader, &event, err)) > 0 ||
	       (result < 0 && err->code == EBADMSG)) {
		if (result > 0 && !is(out->id, event->sandbox_id) &&
		    (is(event->sandbox, name_or_id) || is(event->sandbox_id, name_or_id))) {
			free(out->id);
			*out = (struct found_sandbox){ xstrdup(event->sandbox_id), before, false };
		}
		out->doubtful |= result < 0;
		before = log_reader_position(reader);
	}
	return result < 0 ? -1 : out->id != NULL;
}

int log_find_sandbox(const char *state_dir, const char *name_or_id, struct found_sandbox *out,
		     struct error *err)
{
	AUTO(log_dir_close) struct log_dir dir = LOG_DIR_INIT;
	AUTO(search_clear) struct search search = { .wanted = name_or_id };
	struct segment_span span;
	bool damaged = false;

	if (feed_open)
		return find_in_feed(name_or_id, out, err);
	checkpoint_read_latest(state_dir, &search.latest);
	if (log_dir_open(state_dir, &dir, err) < 0 ||
	    log_dir_span(&dir, 1, UINT64_MAX, &span, err) < 0)
		return -1;
	while (span.last && !search.started) {
		/* If a sandbox's start was dropped, the next segment's header still lists it. */
		bool after_hole = !segment_exists(&dir, span.last - 1);

		/* Skips damage. A reader that starts at `first` will report any that matters. */
		if ((after_hole || may_start_in(&dir, span.last, name_or_id)) &&
		    search_segment(&dir, span.last, &search, err) < 0) {
			if (err->code == ENOENT && was_overtaken(&dir, &span))
				continue;
			if (err->code != EBADMSG)
				return -1;
			damaged = true;
			note_damage(&search, (struct log_position){ span.last, UINT64_MAX });
		}
		checkpoint_clear(&search.latest);
		span.last--;
		if (after_hole && log_dir_span(&dir, 1, span.last, &span, err) < 0)
			return -1;
	}
	out->doubtful = log_position_before(search.first, search.damage);
	if (!search.id)
		return damaged ? add_context(err, "cannot look for sandbox \"%s\"", name_or_id) : 0;
	out->id = TAKE(search.id);
	out->first = search.first;
	return 1;
}

/* Returns an empty span if the log cannot be listed; the reader will report the error. */
static struct segment_span open_span(const char *state_dir, struct log_dir *dir)
{
	struct segment_span span = { 0 };
	struct error ignored;

	if (log_dir_open(state_dir, dir, &ignored) == 0)
		log_dir_span(dir, 1, UINT64_MAX, &span, &ignored);
	return span;
}

struct log_position log_find_time(const char *state_dir, uint64_t since)
{
	AUTO(log_dir_close) struct log_dir dir = LOG_DIR_INIT;
	struct segment_span span = open_span(state_dir, &dir);

	/* The clock can be set back, so this cannot be a binary search. */
	for (; span.first < span.last; span.first++) {
		AUTO(segment_close_auto) struct segment *next = NULL;
		const Bailiff__SegmentIndex *index = read_index(&dir, span.first, &next);

		if (!index || index->latest >= since)
			break;
	}
	return (struct log_position){ span.first, 0 };
}

struct log_position log_find_recent(const char *state_dir, uint64_t back)
{
	AUTO(log_dir_close) struct log_dir dir = LOG_DIR_INIT;
	struct segment_span span = open_span(state_dir, &dir);

	while (back-- && span.last > 1 && segment_exists(&dir, span.last - 1))
		span.last--;
	return (struct log_position){ span.last, 0 };
}

static bool is_bailiff(pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/comm", pid);
	AUTO_FREE char *name = NULL;
	struct error ignored;

	return file_read(AT_FDCWD, path, 64, &name, NULL, &ignored) == 0 &&
	       strcmp(name, "bailiff\n") == 0;
}

pid_t log_find_writer(const char *state_dir)
{
	AUTO_FREE char *path = xasprintf("%s/log", state_dir);
	AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);

	return fd < 0 ? 0 : log_dir_find_writer(fd);
}

pid_t log_dir_find_writer(int fd)
{
	AUTO(fclose_auto) FILE *locks = fopen("/proc/locks", "re");
	char line[256];
	struct stat dir;

	if (!locks || fstat(fd, &dir) < 0)
		return 0;
	while (fgets(line, sizeof(line), locks)) {
		unsigned high, low;
		unsigned long long inode;
		pid_t pid;

		/* On btrfs and overlayfs, stat() and /proc/locks disagree about the device. */
		if (sscanf(line, "%*s FLOCK %*s WRITE %d %x:%x:%llu", &pid, &high, &low, &inode) ==
			    4 &&
		    inode == dir.st_ino && (makedev(high, low) == dir.st_dev || is_bailiff(pid)))
			return pid;
	}
	return 0;
}
