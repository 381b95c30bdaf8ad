#include "log/store/writer.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "event/fields.h"
#include "event/render.h"
#include "log/store/writer_state.h"

#define LARGE_HEADER (1 << 20)
/* The buffer is written once it holds this much. */
#define FLUSH_SIZE (128 << 10)
#define IDLE_CAPACITY (4 << 20)
#define DRAFT "segment.tmp"

static int segment_failure(const struct log_writer *writer, const char *verb, struct error *err)
{
	char name[SEGMENT_NAME_SIZE];

	return fail_errno(err, "cannot %s %s/%s", verb, writer->dir.path,
			  segment_name(writer->segment, false, name));
}

static int write_buffer(struct log_writer *writer, int fd, uint64_t *offset)
{
	bool asked = false;

	while (writer->used) {
		ssize_t wrote = TEMP_FAILURE_RETRY(
			pwrite(fd, writer->buffer, writer->used, (off_t)*offset));

		/* ext4 has blocks that only root can take, and the reserve's may be among them. */
		if (wrote < 0 && is_disk_full(errno) && fd == writer->fd && !asked) {
			writer->state_access->allocate(
				writer->state_access,
				(struct log_position){ writer->segment, *offset }, writer->used);
			asked = true;
			continue;
		}
		asked = false;
		if (wrote < 0 && writer_draw(writer, errno, writer->used))
			continue;
		if (wrote < 0)
			return -1;
		*offset += wrote;
		writer->used -= wrote;
		memmove(writer->buffer, writer->buffer + wrote, writer->used);
	}
	return 0;
}

uint8_t *writer_make_room(struct log_writer *writer, size_t size)
{
	if (writer->used + FRAME_OVERHEAD + size > writer->capacity) {
		writer->capacity = writer->used + FRAME_OVERHEAD + size + FLUSH_SIZE;
		writer->buffer = xreallocarray(writer->buffer, writer->capacity, 1);
	}
	return writer->buffer + writer->used + FRAME_OVERHEAD;
}

const uint8_t *writer_buffer_frame(struct log_writer *writer, Bailiff__Frame__KindCase kind,
				   const void *bytes, size_t size)
{
	writer_make_room(writer, size);
	writer->used += frame_put(writer->buffer + writer->used, kind, NULL, bytes, size);
	writer->room -= (int64_t)(FRAME_OVERHEAD + size);
	return frame_content(writer->buffer + writer->used, size);
}

int log_flush(struct log_writer *writer, struct error *err)
{
	writer_close_batches(writer);
	if (writer->used)
		writer_notice_cut(writer);
	if (write_buffer(writer, writer->fd, &writer->written) < 0)
		return segment_failure(writer, "write", err);
	if (writer->capacity > IDLE_CAPACITY) {
		free(TAKE(writer->buffer));
		writer->capacity = 0;
	}
	return 0;
}

static int wait_for_disk(struct log_writer *writer, struct error *err)
{
	return fdatasync(writer->fd) < 0 ? segment_failure(writer, "sync", err) : 0;
}

static int seal(struct log_writer *writer, struct error *err)
{
	struct log_state *log_state = &writer->log_state;
	AUTO_FREE char *note = NULL;
	uint8_t root[HASH_SIZE];

	merkle_root(&log_state->tree, root);
	note = writer->state_access->sign(writer->state_access, log_state->log_id,
					  log_state->tree.size, root, err);
	if (!note)
		return add_context(err, "cannot sign the log");
	writer_buffer_frame(writer, BAILIFF__FRAME__KIND_CHECKPOINT, note, strlen(note));
	writer->unpublished = true;
	writer->sealed = log_state->tree.size;
	return 0;
}

static void publish_checkpoint(struct log_writer *writer)
{
	struct error err;

	while (writer->state_access->publish(writer->state_access, &err) < 0)
		if (!writer_draw_for_file(writer, err.code))
			return;
	writer->unpublished = false;
}

/* Only what is on the disk is signed, so that no crash can make two checkpoints disagree. */
static int sign_records(struct log_writer *writer, struct error *err)
{
	writer_close_batches(writer);
	if (writer->sealed < writer->log_state.tree.size) {
		if (log_flush(writer, err) < 0 || wait_for_disk(writer, err) < 0 ||
		    seal(writer, err) < 0)
			return -1;
	}
	if (log_flush(writer, err) < 0)
		return -1;
	if (writer->unpublished)
		publish_checkpoint(writer);
	return 0;
}

int log_sync(struct log_writer *writer, struct error *err)
{
	bool in_place = writer_repair(writer, &writer->displaced) == 0;
	AUTO_FREE char *alarm = TAKE(writer->alarm);

	if (in_place)
		*writer->displaced.text = '\0';
	if (alarm) {
		warn("%s", alarm);
		log_append_note(writer, &(struct log_note){ ACTION_AGENT_ALARM, "", 0, alarm },
				err);
	}
	if (sign_records(writer, err) < 0)
		return -1;
	return in_place ? 0 : log_check_ready(writer, err);
}

int writer_finish_segment(struct log_writer *writer, struct error *err)
{
	if (sign_records(writer, err) < 0 || writer_repair(writer, err) < 0)
		return -1;
	return wait_for_disk(writer, err);
}

struct log_position log_writer_position(const struct log_writer *writer)
{
	return (struct log_position){ writer->segment, writer->written + writer->used };
}

void writer_use_segment(struct log_writer *writer, int fd, const struct log_end *end)
{
	uint64_t room = writer->segment_bytes;

	/*
	 * Let a segment hold at least as much as a large header, or the log would be mostly
	 * headers.
	 */
	if (end->header_size > LARGE_HEADER && end->header_size > room)
		room = end->header_size;
	close_descriptor(&writer->fd);
	writer->fd = fd;
	writer->segment = end->segment;
	writer->written = end->size;
	writer->first_time = end->first_time;
	writer->close_at = end->header_size + room;
}

static Bailiff__Event describe_note(const struct log_note *note)
{
	return agent_record(note->action, note->target, note->count, note->detail);
}

static void buffer_record(struct log_writer *writer, struct account *account,
			  const Bailiff__Event *record, size_t size)
{
	uint8_t *packed = writer_make_room(writer, size);

	bailiff__event__pack(record, packed);
	log_state_add_to(&writer->log_state, account, record,
			 writer_buffer_frame(writer, BAILIFF__FRAME__KIND_EVENT, packed, size),
			 size);
	if (!writer->first_time)
		writer->first_time = record->time;
}

/* Writes a note into a new segment. Used only while opening, so a failure needs no undoing. */
static int write_first(struct log_writer *writer, int fd, const struct log_note *note,
		       uint64_t *size)
{
	Bailiff__Event record = describe_note(note);

	log_state_begin_segment(&writer->log_state);
	record.seq = writer->log_state.tree.size + 1;
	record.time = time_now_ns();
	buffer_record(writer, NULL, &record, bailiff__event__get_packed_size(&record));
	return write_buffer(writer, fd, size);
}

static int write_header(struct log_writer *writer, int fd, uint64_t number,
			const char *previous_log_id, uint64_t *size)
{
	while (log_state_save(&writer->log_state, number, previous_log_id, fd) < 0)
		if (!writer_draw(writer, errno, 0) || lseek(fd, 0, SEEK_SET) < 0)
			return -1;
	*size = lseek(fd, 0, SEEK_CUR);
	return 0;
}

int writer_start_segment(struct log_writer *writer, uint64_t number, const char *previous_log_id,
			 const struct log_note *first, struct error *err)
{
	AUTO_CLOSE int fd = log_dir_create(&writer->dir, DRAFT, err);
	char name[SEGMENT_NAME_SIZE];
	uint64_t size = 0;
	int result = 0;

	if (fd < 0)
		return -1;
	segment_name(number, false, name);
	if (write_header(writer, fd, number, previous_log_id, &size) < 0 ||
	    (first && write_first(writer, fd, first, &size) < 0))
		result = fail_errno(err, "cannot write %s/%s", writer->dir.path, name);
	if (result < 0 || log_dir_publish(&writer->dir, fd, DRAFT, name, err) < 0) {
		unlinkat(writer->dir.fd, DRAFT, 0);
		unlinkat(writer->dir.fd, name, 0);
		return -1;
	}
	writer->room -= (int64_t)size;
	writer->log_state.version = log_state_next_version(&writer->log_state);
	if (!first)
		log_state_begin_segment(&writer->log_state);
	writer_use_segment(
		writer, TAKE_FD(fd),
		&(struct log_end){ .segment = number, .header_size = size, .size = size });
	return 0;
}

/* Without the signature, `evidence` merely has to read the segment that is ending. */
static int start_next_segment(struct log_writer *writer, struct error *err)
{
	struct log_state *log_state = &writer->log_state;
	struct stored_index stored;
	uint8_t digest[HASH_SIZE];

	segment_index_describe(&log_state->index, &log_state->tree, &stored);
	stored_index_digest(&stored.message, digest);
	log_state->index.is_signed =
		writer->state_access->sign_index(writer->state_access, log_state->log_id,
						 log_state->tree.size, digest,
						 log_state->index.signature, err) == 0;
	return writer_start_segment(writer, writer->segment + 1, NULL, NULL, err);
}

/* If the segment cannot be closed, it keeps growing, so that no record is lost. */
void log_rotate(struct log_writer *writer)
{
	struct error err;

	if (writer_finish_segment(writer, &err) < 0 || start_next_segment(writer, &err) < 0) {
		warn("the log's segment stays open for now: %s", err.text);
		writer->close_at = log_writer_position(writer).offset + writer->segment_bytes;
		return;
	}
	compressor_start(&writer->compressor, &writer->dir, writer->segment - 1);
}

int writer_make_way(struct log_writer *writer, struct error *err)
{
	if (writer->used >= FLUSH_SIZE && log_flush(writer, err) < 0 &&
	    writer->used >= WRITE_BUFFER_LIMIT)
		return -1;
	/* Do not rotate on a full disk: a header and compression would use up the reserve. */
	if (log_writer_position(writer).offset >= writer->close_at && !writer_is_short(writer))
		log_rotate(writer);
	return 0;
}

static int store(struct log_writer *writer, struct account *account, const Bailiff__Event *record,
		 struct error *err)
{
	size_t size = bailiff__event__get_packed_size(record);

	if (size > RECORD_LIMIT) {
		error_set(err, EFBIG, "a record of %zu bytes is over the log's limit of %d", size,
			  RECORD_LIMIT);
		return -1;
	}
	buffer_record(writer, account, record, size);
	return 0;
}

/* Finds the account of a record's sandbox. A start record and a host's record have none. */
static int find_account(const struct log_writer *writer, const Bailiff__Event *event,
			struct account **out, struct error *err)
{
	const char *id = event->sandbox_id;

	*out = accounts_find(&writer->log_state.accounts, id);
	if (!*id && (event->start || event->end))
		return fail(err, "a sandbox's start or end record needs its id");
	if (event->start && event->end)
		return fail(err, "one record cannot both start and end sandbox %s", id);
	if (*out && event->start && !event_is(event, ACTION_SANDBOX_RELOAD))
		return fail(err, "sandbox %s has already started", id);
	if (*id && !*out && (!event->start || event_is(event, ACTION_SANDBOX_RELOAD)))
		return fail(err, "sandbox %s has not started, or has ended", id);
	return 0;
}

bool log_is_probes(const Bailiff__Event *record, const struct live_sandbox *sandbox)
{
	return record->verdict && record->actor && sandbox->probe_pid && !sandbox->probe_over &&
	       record->actor->pid == sandbox->probe_pid && record->time <= sandbox->probe_until;
}

/*
 * Turns a decision into a probe record with no verdict, so that no reader counts it as the
 * workload's. Returns the new detail, for the caller to free.
 */
static char *mark_as_probes(Bailiff__Event *record, Bailiff__Probe *probe)
{
	probe->pid = record->actor->pid;
	probe->operation = record->action;
	probe->verdict = record->verdict;
	record->probe = probe;
	event_set_action(record, ACTION_PROBE_EVENT);
	record->verdict = BAILIFF__VERDICT__NO_VERDICT;
	record->quiet = false;
	record->detail = xasprintf("%s %s", probe->operation, verdict_name(probe->verdict));
	return record->detail;
}

int log_append(struct log_writer *writer, Bailiff__Event *event, struct error *err)
{
	Bailiff__Event record = *event;
	AUTO_FREE Bailiff__Totals *totals = NULL;
	AUTO_FREE char *detail = NULL;
	Bailiff__Probe probe = BAILIFF__PROBE__INIT;
	Bailiff__SandboxEnd end;
	struct account *account;

	if (!record.sandbox_id)
		record.sandbox_id = "";
	if (find_account(writer, &record, &account, err) < 0)
		return -1;
	if (account && record_is_decision(&record))
		writer_close_batch(writer, account);
	else
		writer_close_batches(writer);
	if (writer_make_way(writer, err) < 0)
		return -1;
	record.seq = writer->log_state.tree.size + 1;
	record.sandbox_seq = account ? account->sandbox_seq + 1 : record.start ? 1 : 0;
	if (!record.time)
		record.time = time_now_ns();
	if (!record.count && record.verdict != BAILIFF__VERDICT__NO_VERDICT)
		record.count = 1;
	if (account)
		record.sandbox = account->sandbox.start->sandbox;
	if (account && !record.policy_digest.len)
		record.policy_digest = account->sandbox.start->policy_digest;
	if (account && log_is_probes(&record, &account->sandbox))
		detail = mark_as_probes(&record, &probe);
	if (account && record.end) {
		end = *record.end;
		end.totals = totals = account_totals(account);
		end.records_digest = (ProtobufCBinaryData){ HASH_SIZE, account->records_digest };
		record.end = &end;
	}
	if (store(writer, account, &record, err) < 0)
		return -1;
	event->seq = record.seq;
	event->sandbox_seq = record.sandbox_seq;
	event->time = record.time;
	return 0;
}

int log_append_note(struct log_writer *writer, const struct log_note *note, struct error *err)
{
	Bailiff__Event event = describe_note(note);

	return log_append(writer, &event, err);
}

const struct live_sandbox *log_live_find(const struct log_writer *writer, const char *sandbox_id)
{
	return (const struct live_sandbox *)accounts_find(&writer->log_state.accounts, sandbox_id);
}

const struct live_sandbox *log_live_next(const struct log_writer *writer,
					 const struct live_sandbox *previous)
{
	return previous ? map_next(previous) : map_first(&writer->log_state.accounts);
}
