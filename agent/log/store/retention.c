/* Drops the oldest segments, after a signed record has said that it will. */
#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "event/fields.h"
#include "log/store/writer.h"
#include "log/store/writer_state.h"

#define REVIEW_NS (60 * NS_PER_SECOND)
#define DAY_NS (86400 * NS_PER_SECOND)
/* Retention goes a sixteenth below the size limit, so that it need not run all the time. */
#define SLACK_DIVISOR 16
/* The most to drop in one call, since events wait while headers are read. */
#define DROP_SEGMENTS 256
#define DROP_SANDBOXES 4096
/* How many segments are sampled to find who filled the log, and how many sandboxes are named. */
#define SAMPLE_SEGMENTS 64
#define LARGEST_LIMIT 5

/* False if the segment is missing. Tries the plain file first, since it is removed last. */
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

/*
 * Whether the segment closed within `grace_ms` of now. Its time may lie a little ahead of `now`,
 * but one far ahead means that the clock was set back, and must not keep it for ever.
 */
static bool is_fresh(const struct stat *status, uint64_t now, uint64_t grace_ms)
{
	uint64_t closed = closed_at(status);

	return MAX(closed, now) - MIN(closed, now) < grace_ms * NS_PER_MS;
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
		if (is_fresh(&status, now, limits->grace_ms))
			break;
		*why = total > target ? "size" : "age";
		total -= status.st_size;
	}
	writer->room = limits->bytes ? (int64_t)(limits->bytes - total) : INT64_MAX;
	return keep;
}

/* Adds a segment's usage, from the next one's header. Returns its latest time, or 0. */
static uint64_t add_usage(const struct log_dir *dir, uint64_t number, struct log_usage *usage)
{
	AUTO(segment_close_auto) struct segment *next = NULL;
	const Bailiff__SegmentHeader *header = NULL;
	struct error ignored;

	if (segment_open(dir, number + 1, &next, &ignored) == 0)
		header = next->frame->header;
	log_usage_merge(usage, header ? header->previous_usage : NULL);
	return header && header->previous ? header->previous->latest : 0;
}

/* Samples the whole log, since the sandbox that filled it may have stopped long ago. */
static void sample_usage(const struct log_writer *writer, uint64_t first, struct log_usage *usage)
{
	Bailiff__SegmentUsage open = log_usage_describe(&writer->log_state.usage);
	uint64_t step = (writer->segment - first) / SAMPLE_SEGMENTS + 1;

	log_usage_merge(usage, &open);
	for (; first < writer->segment; first += step)
		add_usage(&writer->dir, first, usage);
}

static char *describe(const Bailiff__Event *record, const char *why)
{
	const Bailiff__Retention *retention = record->retention;
	AUTO_FREE char *blame = retention_blame(retention), *whose = NULL;

	if (retention->n_dropped == 1)
		whose = xasprintf(", among them %" PRIu64 " of %s", retention->dropped[0]->records,
				  retention->dropped[0]->sandbox);
	else if (retention->n_dropped)
		whose = xasprintf(", among them those of %zu sandboxes", retention->n_dropped);
	return xasprintf("dropped the records up to %" PRIu64 ", over the %s limit%s%s%s",
			 record->count, why, whose ? whose : "", blame ? "; " : "",
			 blame ? blame : "");
}

/* Subtracts dropped bytes from live sandboxes, so that old records stop counting against them. */
static void credit(struct log_writer *writer, const struct log_usage *dropped)
{
	VEC_EACH (entry, &dropped->list) {
		struct account *account =
			accounts_find(&writer->log_state.accounts, (*entry)->sandbox_id);
		uint64_t bytes = (*entry)->bytes;

		if (!account)
			continue;
		/* A header does not split the bytes by verdict, so take them from both. */
		account->sandbox.allowed_bytes -= MIN(account->sandbox.allowed_bytes, bytes);
		account->sandbox.denied_bytes -= MIN(account->sandbox.denied_bytes, bytes);
	}
}

/* Appends the retention record, and sets `*keep` to the first segment that it does not cover. */
static int announce(struct log_writer *writer, uint64_t first, uint64_t *keep, const char *why,
		    struct error *err)
{
	AUTO(log_usage_clear) struct log_usage dropped = { 0 }, all = { 0 };
	AUTO(segment_close_auto) struct segment *survivor = NULL;
	AUTO_FREE char *detail = NULL;
	Bailiff__Retention retention = BAILIFF__RETENTION__INIT;
	Bailiff__Event record = BAILIFF__EVENT__INIT;
	char name[SEGMENT_NAME_SIZE];
	uint64_t next = first;

	while (!survivor) {
		uint64_t latest = add_usage(&writer->dir, next++, &dropped);

		retention.latest = MAX(retention.latest, latest);
		if (next < *keep && next - first < DROP_SEGMENTS &&
		    dropped.list.count < DROP_SANDBOXES)
			continue;
		/*
		 * A segment with an unreadable header is dropped too, or it would block retention.
		 */
		if (segment_open(&writer->dir, next, &survivor, err) < 0 &&
		    (next == writer->segment || (err->code != EBADMSG && err->code != ENOENT)))
			return -1;
	}
	if (next < *keep)
		writer->review_at = 0;
	*keep = next;
	sample_usage(writer, first, &all);
	log_usage_rank(&dropped);
	log_usage_rank(&all);
	retention.dropped = dropped.list.items;
	retention.n_dropped = dropped.list.count;
	retention.incomplete = dropped.incomplete;
	retention.largest = all.list.items;
	retention.n_largest = MIN(all.list.count, LARGEST_LIMIT);
	retention.bytes = all.bytes;
	event_set_action(&record, ACTION_AGENT_RETENTION);
	record.target = field_of(segment_name(next - 1, false, name));
	record.count = survivor->first_seq - 1;
	record.retention = &retention;
	record.detail = detail = describe(&record, why);
	/* If even the reserve is used up, drop first; the record is signed once there is room. */
	if (log_append(writer, &record, err) < 0 ||
	    (log_sync(writer, err) < 0 && !is_disk_full(err->code)))
		return -1;
	credit(writer, &dropped);
	return 0;
}

static int drop(struct log_writer *writer, uint64_t first, uint64_t keep, const char *why,
		struct error *err)
{
	char name[SEGMENT_NAME_SIZE];

	if (announce(writer, first, &keep, why, err) < 0)
		return -1;
	compressor_wait(&writer->compressor);
	for (; first < keep; first++)
		for (int compressed = 1; compressed >= 0; compressed--)
			if (unlinkat(writer->dir.fd, segment_name(first, compressed, name), 0) <
				    0 &&
			    errno != ENOENT)
				return fail_errno(err, "cannot remove %s/%s", writer->dir.path,
						  name);
	return log_sync(writer, err);
}

int log_retain(struct log_writer *writer, const struct retention *given, uint64_t now,
	       struct error *err)
{
	struct retention limits = { given->bytes > INT64_MAX ? 0 : given->bytes,
				    given->age_ms > INT64_MAX / NS_PER_MS ? 0 : given->age_ms,
				    given->grace_ms };
	uint64_t age = limits.age_ms * NS_PER_MS, keep;
	struct segment_span span;
	const char *why = NULL;

	if ((!limits.bytes && !age) || (writer->room >= 0 && now < writer->review_at))
		return 0;
	/* On a quiet host a segment would never close, and so never grow old. */
	if (age && writer->first_time && writer->first_time + (age < DAY_NS ? age : DAY_NS) <= now)
		log_rotate(writer);
	/* On a full disk the open segment may be all that there is to drop. */
	if (writer_is_short(writer) && writer->first_time && limits.bytes &&
	    writer->written > limits.bytes)
		log_rotate(writer);
	/* Wait for compression, so that segments count at their final size. */
	compressor_wait(&writer->compressor);
	if (log_dir_span(&writer->dir, 1, UINT64_MAX, &span, err) < 0)
		return -1;
	keep = review(writer, &limits, span.first ? span.first : writer->segment, now, &why);
	return why ? drop(writer, span.first, keep, why, err) : 0;
}
