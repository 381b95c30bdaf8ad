/* Drops the oldest segments, after a signed record has said that it will. */
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "audit/writer_state.h"
#include "base/clock.h"

#define REVIEW_NS (60 * NS_PER_SECOND)
#define DAY_NS (86400 * NS_PER_SECOND)
#define NS_PER_MS 1000000
/* It drops this part of the limit more than it must, so that it is not at work all the time. */
#define SLACK_DIVISOR 16

/* False if it is missing. The plain file first: it goes only once the compressed one has come. */
static bool examine(const struct log_dir *dir, uint64_t number, struct stat *status)
{
	char name[SEGMENT_NAME_SIZE];

	return fstatat(dir->fd, segment_name(number, false, name), status, 0) == 0 ||
	       fstatat(dir->fd, segment_name(number, true, name), status, 0) == 0;
}

static uint64_t closed_at(const struct stat *status)
{
	return status->st_mtim.tv_sec * NS_PER_SECOND + status->st_mtim.tv_nsec;
}

/* Returns the first segment to keep. */
static uint64_t review(struct log_writer *writer, const struct retention *limits, uint64_t keep,
		       uint64_t now, const char **why)
{
	uint64_t total = 0, target = limits->bytes ? limits->bytes : INT64_MAX;
	uint64_t age = limits->age_ms * NS_PER_MS;
	struct stat status;

	writer->review_at = now + (age && age < REVIEW_NS ? age : REVIEW_NS);
	for (uint64_t number = keep; number <= writer->segment; number++)
		if (examine(&writer->dir, number, &status))
			total += status.st_size;
	if (total > target)
		target -= target / SLACK_DIVISOR;
	for (; keep < writer->segment; keep++) {
		if (!examine(&writer->dir, keep, &status))
			continue;
		if (total <= target && (!age || closed_at(&status) + age > now))
			break;
		*why = total > target ? "size" : "age";
		total -= status.st_size;
	}
	writer->room = limits->bytes ? (int64_t)(limits->bytes - total) : INT64_MAX;
	return keep;
}

static int drop(struct log_writer *writer, uint64_t first, uint64_t keep, const char *why,
		struct error *err)
{
	AUTO(segment_close_auto) struct segment *kept = NULL;
	AUTO_FREE char *detail = NULL;
	char name[SEGMENT_NAME_SIZE];
	struct log_note note = { "retention", segment_name(keep - 1, false, name), 0, NULL };

	/* One with no readable header goes too, rather than stop retention for good. */
	for (; segment_open(&writer->dir, keep, &kept, err) < 0; segment_name(keep++, false, name))
		if (keep == writer->segment || (err->code != EBADMSG && err->code != ENOENT))
			return -1;
	note.count = kept->first_seq - 1;
	note.detail = detail = xasprintf("dropped the records up to %" PRIu64 ", over the %s limit",
					 note.count, why);
	if (log_append_note(writer, &note, err) < 0 || log_sync(writer, err) < 0)
		return -1;
	compressor_wait(&writer->compressor);
	for (; first < keep; first++)
		for (int compressed = 1; compressed >= 0; compressed--)
			if (unlinkat(writer->dir.fd, segment_name(first, compressed, name), 0) <
				    0 &&
			    errno != ENOENT)
				return fail_errno(err, "cannot remove %s/%s", writer->dir.path,
						  name);
	return 0;
}

int log_retain(struct log_writer *writer, const struct retention *given, uint64_t now,
	       struct error *err)
{
	struct retention limits = { given->bytes > INT64_MAX ? 0 : given->bytes,
				    given->age_ms > INT64_MAX / NS_PER_MS ? 0 : given->age_ms };
	uint64_t age = limits.age_ms * NS_PER_MS, keep;
	struct segment_span span;
	const char *why = NULL;

	if ((!limits.bytes && !age) || (writer->room >= 0 && now < writer->review_at))
		return 0;
	/* On a quiet host a segment would never close, and so never grow old. */
	if (age && writer->first_time && writer->first_time + (age < DAY_NS ? age : DAY_NS) <= now)
		writer_rotate(writer);
	/* A segment counts with the size that it will keep. */
	compressor_wait(&writer->compressor);
	if (log_dir_span(&writer->dir, 1, UINT64_MAX, &span, err) < 0)
		return -1;
	keep = review(writer, &limits, span.first ? span.first : writer->segment, now, &why);
	return why ? drop(writer, span.first, keep, why, err) : 0;
}
