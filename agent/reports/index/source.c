#include "reports/index/source.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "event/fields.h"
#include "log/query/feed.h"
#include "log/seal/checkpoint.h"
#include "reports/index/intake.h"
#include "reports/index/row.h"

#define CHECK_MS 5000
#define FRAMES_PER_LOOK 64
#define CHANGED "a log has changed"

/* One call's work on a log. */
struct reading {
	struct index_source *source;
	struct db *db;
	struct db_value log;
	struct bookmark mark;
	uint64_t first_segment, seq;
	struct index_intake intake;
};

void index_source_rest(struct index_source *source)
{
	log_reader_close(TAKE(source->reader));
}

/* A number that changes with the segment's file, or 0 if it has none. */
static uint64_t stamp_of(int dir, uint64_t number, bool *compressed)
{
	char name[SEGMENT_NAME_SIZE];
	struct stat status;

	*compressed = fstatat(dir, segment_name(number, false, name), &status, 0) < 0;
	if (*compressed && fstatat(dir, segment_name(number, true, name), &status, 0) < 0)
		return 0;
	return 1 + hash_on(hash_on(0, &status.st_size, sizeof(status.st_size)), &status.st_mtim,
			   sizeof(status.st_mtim));
}

/* The first segment from `number` on, or UINT64_MAX. */
static uint64_t segment_from(const struct log_dir *dir, uint64_t number)
{
	struct segment_span span = { 0 };
	struct error ignored;

	if (segment_exists(dir, number))
		return number;
	log_dir_span(dir, number, UINT64_MAX, &span, &ignored);
	return span.first ?: UINT64_MAX;
}

static void stamp_segment(struct reading *reading, int dir, uint64_t number)
{
	bool compressed;
	uint64_t stamp = stamp_of(dir, number, &compressed);

	db_run(reading->db, "REPLACE INTO segments VALUES (?, ?, ?, ?)", reading->log,
	       db_number(number), db_number(compressed), db_number(stamp));
}

/* Whether the segments before the bookmark are those that were read. Compression is no change. */
static bool earlier_segments_hold(struct reading *reading, const struct log_dir *dir)
{
	for (uint64_t number = reading->first_segment;; number++) {
		sqlite3_stmt *known =
			db_rows(reading->db,
				"SELECT number, compressed, stamp FROM segments"
				" WHERE log = ? AND number >= ? ORDER BY number LIMIT 1",
				reading->log, db_number(number));
		bool compressed;
		uint64_t stamp;

		number = segment_from(dir, number);
		if (!db_next(reading->db, known))
			return number == reading->mark.segment;
		if (column_number(known, 0) != number)
			return false;
		stamp = stamp_of(dir->fd, number, &compressed);
		if (compressed && !column_number(known, 1))
			stamp_segment(reading, dir->fd, number);
		else if (stamp != column_number(known, 2))
			return false;
	}
}

static void drop_before(struct reading *reading, uint64_t first)
{
	static const char *const steps[] = {
		"DELETE FROM segments WHERE log = ? AND number < ?",
		"DELETE FROM minutes WHERE log = ? AND segment < ?",
		"UPDATE logs SET damage = NULL WHERE id = ? AND damaged_segment < ?",
		"UPDATE logs SET first_segment = ?2 WHERE id = ?1",
	};

	run_rows_drop(reading->db, reading->source->id, first);
	for (size_t i = 0; i < COUNT(steps); i++)
		db_run(reading->db, steps[i], reading->log, db_number(first));
	reading->first_segment = first;
}

/* Compares the log's files with what was read. If the open one has changed, it is read again. */
static int check_files(struct reading *reading, struct error *err)
{
	AUTO(log_dir_close) struct log_dir dir = LOG_DIR_INIT;
	AUTO(checkpoint_clear) struct checkpoint checkpoint = { 0 };
	struct index_source *source = reading->source;
	struct segment_span *span = &source->span;
	bool compressed;
	uint64_t stamp;

	source->check_due_ms = monotonic_ms() + CHECK_MS;
	/* Before the segments, which then hold all that it signs. */
	checkpoint_read_latest(source->state_dir, &checkpoint);
	source->signed_records = checkpoint.size;
	if (log_dir_open(source->state_dir, &dir, err) < 0 ||
	    log_dir_span(&dir, 1, UINT64_MAX, span, err) < 0)
		return -1;
	if (reading->mark.segment &&
	    (span->first < reading->first_segment || span->first > reading->mark.segment))
		db_condemn(reading->db, CHANGED);
	if (span->first != reading->first_segment)
		drop_before(reading, span->first);
	if (reading->mark.segment && !earlier_segments_hold(reading, &dir)) {
		/* Retention may be at work just now. */
		if (segment_exists(&dir, span->first))
			db_condemn(reading->db, CHANGED);
		source->check_due_ms = 0;
	}
	stamp = stamp_of(dir.fd, reading->mark.segment, &compressed);
	if (TAKE_AS(source->open_stamp, stamp) != stamp ||
	    (source->reader && log_reader_is_stale(source->reader)))
		index_source_rest(source);
	return 0;
}

static void advance(struct bookmark *mark, const struct log_reader *reader,
		    const Bailiff__Event *event)
{
	struct log_position end = log_reader_position(reader);

	if (end.segment != mark->segment) {
		const char *id = log_reader_id(reader);

		*mark = (struct bookmark){ end.segment, 0, hash_on(0, id, strlen(id)) };
	}
	mark->frames++;
	mark->fingerprint =
		(mark->fingerprint * 31 + end.offset + (event ? event->time : 0)) & INT64_MAX;
}

/* Opens a reader at the start of the bookmark's segment, and checks what lies before the bookmark.
 */
static int resume(struct reading *reading, struct error *err)
{
	struct index_source *source = reading->source;
	struct log_position from = { reading->mark.segment, 0 };
	struct bookmark mark = { 0 };
	const Bailiff__Frame *frame;
	const Bailiff__Event *event;
	int result = 1;

	if (log_reader_open(source->state_dir, &from, &source->reader, err) < 0)
		return -1;
	while (result && mark.frames < reading->mark.frames && mark.segment <= from.segment) {
		result = log_read_frame(source->reader, &frame, &event, err);
		if (result > 0)
			advance(&mark, source->reader, event);
		if (result < 0 && err->code != EBADMSG)
			return -1;
	}
	if (memcmp(&mark, &reading->mark, sizeof(mark)) != 0)
		db_condemn(reading->db, CHANGED);
	return 0;
}

/* Keeps the first damage, until retention has dropped the last. */
static void note_damage(struct reading *reading, const char *text)
{
	reading->intake.after_damage = true;
	db_run(reading->db,
	       "UPDATE logs SET damage = coalesce(damage, ?2), damaged_segment = ?3 WHERE id = ?1",
	       reading->log, db_string(text),
	       db_number(log_reader_position(reading->source->reader).segment));
}

static void take_frame(struct reading *reading, const Bailiff__Frame *frame,
		       const Bailiff__Event *event, struct log_position before)
{
	struct log_reader *reader = reading->source->reader;
	uint64_t left = reading->mark.segment ?: reading->first_segment;
	const char *host = "";

	advance(&reading->mark, reader, event);
	if (!feed_open && left < reading->mark.segment) {
		struct log_dir dir = { log_reader_dir(reader), reading->source->state_dir };

		for (; left < reading->mark.segment; left = segment_from(&dir, left + 1))
			stamp_segment(reading, dir.fd, left);
	}
	if (before.segment != reading->mark.segment)
		before = (struct log_position){ reading->mark.segment, 0 };
	if (event) {
		reading->seq = event->seq;
		if (event->count && !event->verdict && event_is(event, ACTION_AGENT_RENEW))
			note_damage(reading, "an agent found signed records gone from the log");
		index_intake_record(&reading->intake, event, before);
		host = event->agent ? event->agent->host : event->start ? event->start->host : "";
	} else if (frame->kind_case == BAILIFF__FRAME__KIND_HEADER) {
		if (frame->header->first_seq)
			reading->seq = frame->header->first_seq - 1;
		index_intake_header(&reading->intake, frame->header, reading->mark.segment);
	}
	if (*host)
		db_run(reading->db, "UPDATE logs SET host = ?2 WHERE id = ?1 AND host != ?2",
		       reading->log, db_string(host));
}

/* Returns 1 if there is more, 0 at the end, or -1. */
static int read_on(struct reading *reading, uint64_t milliseconds, struct error *err)
{
	struct index_source *source = reading->source;
	uint64_t deadline;
	bool due;

	if (memcmp(&source->mark, &reading->mark, sizeof(source->mark)) != 0)
		index_source_rest(source);
	/* A member's records come from the launcher, into an index that is not kept. */
	due = !feed_open && (!source->reader || monotonic_ms() >= source->check_due_ms);
	if ((due && check_files(reading, err) < 0) ||
	    (!source->reader && resume(reading, err) < 0)) {
		/* The index must not outlast the log, or its user's right to read that. */
		if (reading->mark.segment && (err->code == ENOENT || err->code == EACCES))
			db_condemn(reading->db, CHANGED);
		index_source_rest(source);
		return -1;
	}
	deadline = monotonic_ms() + milliseconds;
	for (size_t count = 1; !reading->db->fault; count++) {
		struct log_position before = log_reader_position(source->reader);
		const Bailiff__Frame *frame;
		const Bailiff__Event *event;
		int result = log_read_frame(source->reader, &frame, &event, err);

		if (result > 0)
			take_frame(reading, frame, event, before);
		else if (result < 0 && err->code == EBADMSG)
			note_damage(reading, err->text);
		else
			return result;
		if (count % FRAMES_PER_LOOK == 0 && monotonic_ms() >= deadline)
			break;
	}
	return 1;
}

static void load_place(struct reading *reading)
{
	sqlite3_stmt *row;

	db_run(reading->db, "INSERT OR IGNORE INTO logs (id, host, state_dir) VALUES (?1, ?2, ?2)",
	       reading->log, db_string(reading->source->state_dir));
	row = db_rows(reading->db,
		      "SELECT segment, frames, fingerprint, first_segment, damage NOTNULL, seq"
		      " FROM logs"
		      " WHERE id = ?",
		      reading->log);
	if (!db_next(reading->db, row))
		return;
	reading->mark = (struct bookmark){ column_number(row, 0), column_number(row, 1),
					   column_number(row, 2) };
	reading->first_segment = column_number(row, 3);
	reading->intake.after_damage = column_number(row, 4);
	reading->seq = column_number(row, 5);
}

bool index_source_read(struct index_source *source, struct db *db, uint64_t milliseconds)
{
	struct reading reading = { source, db, db_number(source->id),
				   .intake = { .db = db, .log = source->id } };
	struct error err;
	int result;

	load_place(&reading);
	result = db->fault ? 1 : read_on(&reading, milliseconds, &err);
	index_intake_flush(&reading.intake);
	source->mark = reading.mark;
	if (result < 0 && err.code == ENOENT)
		result = 0;
	if (result == 0 && reading.seq < source->signed_records)
		result = fail(&err,
			      "the log in %s ends at record %" PRIu64
			      ", but its checkpoint signs %" PRIu64 "; see `bailiff verify`",
			      source->state_dir, reading.seq, source->signed_records);
	db_run(db,
	       "UPDATE logs SET (segment, frames, fingerprint, fault, seq) = (?2, ?3, ?4, ?5, ?7),"
	       " built = coalesce(built, ?6) WHERE id = ?1 AND ((segment, frames, fault)"
	       " IS NOT (?2, ?3, ?5) OR (built ISNULL AND ?6))",
	       reading.log, db_number(reading.mark.segment), db_number(reading.mark.frames),
	       db_number(reading.mark.fingerprint), result < 0 ? db_string(err.text) : DB_NULL,
	       result > 0 ? DB_NULL : db_number(1), db_number(reading.seq));
	return result > 0;
}
