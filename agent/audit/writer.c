#include "audit/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "audit/compress.h"
#include "audit/recover.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define DEFAULT_SEGMENT_BYTES (4 << 20)
#define LARGE_HEADER (1 << 20)
/* The buffer is written at the first size, and takes no further record at the second. */
#define FLUSH_SIZE (128 << 10)
#define BUFFER_LIMIT (4 << 20)
#define LOG_ID_BYTES 16
#define DRAFT "segment.tmp"

struct log_writer {
	struct log_dir dir; /* its descriptor holds the lock */
	struct ledger ledger;
	struct compressor compressor;
	uint64_t segment_bytes;
	int fd;
	uint64_t segment;
	uint64_t written;  /* may end inside a frame, whose rest then starts the buffer */
	uint64_t close_at; /* the size at which the segment is closed */
	uint8_t *buffer;
	size_t used, capacity;
};

static int segment_failure(const struct log_writer *writer, const char *verb, struct error *err)
{
	char name[SEGMENT_NAME_SIZE];

	return fail_errno(err, "cannot %s %s/%s", verb, writer->dir.path,
			  segment_name(writer->segment, false, name));
}

int log_flush(struct log_writer *writer, struct error *err)
{
	while (writer->used) {
		ssize_t wrote = TEMP_FAILURE_RETRY(
			pwrite(writer->fd, writer->buffer, writer->used, (off_t)writer->written));

		if (wrote < 0)
			return segment_failure(writer, "write", err);
		writer->written += wrote;
		writer->used -= wrote;
		memmove(writer->buffer, writer->buffer + wrote, writer->used);
	}
	if (writer->capacity > BUFFER_LIMIT) {
		free(TAKE(writer->buffer));
		writer->capacity = 0;
	}
	return 0;
}

int log_sync(struct log_writer *writer, struct error *err)
{
	if (log_flush(writer, err) < 0)
		return -1;
	return fdatasync(writer->fd) < 0 ? segment_failure(writer, "sync", err) : 0;
}

struct log_position log_writer_position(const struct log_writer *writer)
{
	return (struct log_position){ writer->segment, writer->written + writer->used };
}

static void use_segment(struct log_writer *writer, int fd, const struct log_end *end)
{
	uint64_t room = writer->segment_bytes;

	/* With thousands of live sandboxes, the log would otherwise be mostly headers. */
	if (end->header_size > LARGE_HEADER && end->header_size > room)
		room = end->header_size;
	close_descriptor(&writer->fd);
	writer->fd = fd;
	writer->segment = end->segment;
	writer->written = end->size;
	writer->close_at = end->header_size + room;
}

/* A segment appears with its whole header, or not at all. */
static int start_segment(struct log_writer *writer, uint64_t number, struct error *err)
{
	AUTO_CLOSE int fd = log_dir_create(&writer->dir, DRAFT, err);
	char name[SEGMENT_NAME_SIZE];
	off_t size = -1;

	if (fd < 0)
		return -1;
	segment_name(number, false, name);
	if (ledger_save(&writer->ledger, number, fd) < 0 || (size = lseek(fd, 0, SEEK_CUR)) < 0)
		error_set_errno(err, "cannot write %s/%s", writer->dir.path, name);
	if (size < 0 || log_dir_publish(&writer->dir, fd, DRAFT, name, err) < 0) {
		unlinkat(writer->dir.fd, DRAFT, 0);
		unlinkat(writer->dir.fd, name, 0);
		return -1;
	}
	use_segment(writer, TAKE_FD(fd), &(struct log_end){ number, size, size, false });
	return 0;
}

/* A segment that cannot be closed grows on: that is no reason to lose a record. */
static void rotate(struct log_writer *writer)
{
	struct error err;

	if (log_sync(writer, &err) < 0 || start_segment(writer, writer->segment + 1, &err) < 0) {
		warn("the log's segment stays open for now: %s", err.text);
		writer->close_at = log_writer_position(writer).offset + writer->segment_bytes;
		return;
	}
	compressor_start(&writer->compressor, &writer->dir, writer->segment - 1);
}

static int store(struct log_writer *writer, const Bailiff__Event *record, struct error *err)
{
	size_t size = bailiff__event__get_packed_size(record);
	uint8_t *bytes;

	if (size > RECORD_LIMIT) {
		error_set(err, EFBIG, "a record of %zu bytes is over the log's limit of %d", size,
			  RECORD_LIMIT);
		return -1;
	}
	if (writer->used >= FLUSH_SIZE && log_flush(writer, err) < 0 &&
	    writer->used >= BUFFER_LIMIT)
		return -1;
	if (log_writer_position(writer).offset >= writer->close_at)
		rotate(writer);
	if (writer->used + FRAME_PREFIX_LIMIT + size > writer->capacity) {
		writer->capacity = writer->used + FRAME_PREFIX_LIMIT + size + FLUSH_SIZE;
		writer->buffer = xreallocarray(writer->buffer, writer->capacity, 1);
	}
	writer->used +=
		frame_prefix(writer->buffer + writer->used, BAILIFF__FRAME__KIND_EVENT, size);
	bytes = writer->buffer + writer->used;
	writer->used += bailiff__event__pack(record, bytes);
	ledger_add(&writer->ledger, record, bytes, size);
	return 0;
}

/* Finds the account that a record adds to: none for a start, or for a record of the host's. */
static int find_account(const struct log_writer *writer, const Bailiff__Event *event,
			struct account **out, struct error *err)
{
	const char *id = event->sandbox_id;

	*out = accounts_find(&writer->ledger.accounts, id);
	if (!*id && (event->start || event->end))
		return fail(err, "a sandbox's start or end record needs its id");
	if (event->start && event->end)
		return fail(err, "one record cannot both start and end sandbox %s", id);
	if (*out && event->start)
		return fail(err, "sandbox %s has already started", id);
	if (*id && !*out && !event->start)
		return fail(err, "sandbox %s has not started, or has ended", id);
	return 0;
}

int log_append(struct log_writer *writer, Bailiff__Event *event, struct error *err)
{
	Bailiff__Event record = *event;
	AUTO_FREE Bailiff__Totals *totals = NULL;
	Bailiff__SandboxEnd end;
	struct account *account;

	if (!record.sandbox_id)
		record.sandbox_id = "";
	if (find_account(writer, &record, &account, err) < 0)
		return -1;
	record.seq = writer->ledger.tree.size + 1;
	record.sandbox_seq = account ? account->sandbox_seq + 1 : record.start ? 1 : 0;
	if (!record.time)
		record.time = time_now_ns();
	if (!record.count && record.verdict != BAILIFF__VERDICT__NO_VERDICT)
		record.count = 1;
	if (account) {
		record.sandbox = account->sandbox.start->sandbox;
		record.policy_digest = account->sandbox.start->policy_digest;
	}
	if (account && record.end) {
		end = *record.end;
		end.totals = totals = account_totals(account);
		end.records_digest = (ProtobufCBinaryData){ HASH_SIZE, account->records_digest };
		record.end = &end;
	}
	if (store(writer, &record, err) < 0)
		return -1;
	event->seq = record.seq;
	event->sandbox_seq = record.sandbox_seq;
	event->time = record.time;
	return 0;
}

const struct live_sandbox *log_live_find(const struct log_writer *writer, const char *sandbox_id)
{
	return (const struct live_sandbox *)accounts_find(&writer->ledger.accounts, sandbox_id);
}

const struct live_sandbox *log_live_next(const struct log_writer *writer,
					 const struct live_sandbox *previous)
{
	const struct account *account = (const struct account *)previous;

	account = account ? TAILQ_NEXT(account, link) : TAILQ_FIRST(&writer->ledger.accounts.all);
	return (const struct live_sandbox *)account;
}

static int record_aside(struct log_writer *writer, const char *file, struct error *err)
{
	AUTO_FREE char *name = xmemdup(file, strlen(file) - strlen(UNRECORDED));
	AUTO_FREE char *detail = NULL;
	Bailiff__Event event = BAILIFF__EVENT__INIT;
	struct stat status;

	if (fstatat(writer->dir.fd, file, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return fail_errno(err, "cannot examine %s/%s", writer->dir.path, file);
	event.type = "agent";
	event.action = "recover";
	event.target = (ProtobufCBinaryData){ strlen(name), (uint8_t *)name };
	event.detail = detail =
		xasprintf("set aside %jd bytes that could not be read; records may be missing here",
			  (intmax_t)status.st_size);
	if (log_append(writer, &event, err) < 0 || log_sync(writer, err) < 0)
		return -1;
	if (renameat(writer->dir.fd, file, writer->dir.fd, name) < 0)
		return fail_errno(err, "cannot rename %s/%s", writer->dir.path, file);
	return 0;
}

static int record_asides(struct log_writer *writer, struct error *err)
{
	AUTO(strings_clear) struct strings names = { 0 };

	if (log_dir_list(&writer->dir, &names, err) < 0)
		return -1;
	VEC_EACH (name, &names) {
		const char *suffix = strrchr(*name, '.');

		if (suffix && suffix != *name && strcmp(suffix, UNRECORDED) == 0 &&
		    record_aside(writer, *name, err) < 0)
			return -1;
	}
	return 0;
}

static int lock_log(struct log_writer *writer, const char *state_dir, struct error *err)
{
	AUTO_FREE char *path = xasprintf("%s/log", state_dir);

	if (make_dirs(path, 0700, err) < 0 || log_dir_open(state_dir, &writer->dir, err) < 0)
		return -1;
	if (flock(writer->dir.fd, LOCK_EX | LOCK_NB) == 0)
		return 0;
	if (errno != EWOULDBLOCK)
		return fail_errno(err, "cannot lock %s", path);
	error_set(err, EWOULDBLOCK, "another agent is writing the log in %s", path);
	return -1;
}

static int resume(struct log_writer *writer, const struct log_end *end, struct error *err)
{
	char name[SEGMENT_NAME_SIZE];
	uint8_t id[LOG_ID_BYTES];
	int fd;

	if (!writer->ledger.log_id) {
		if (TEMP_FAILURE_RETRY(getrandom(id, sizeof(id), 0)) != sizeof(id))
			return fail_errno(err, "cannot make an id for the log");
		writer->ledger.log_id = text_hex(id, sizeof(id));
	}
	if (!end->size)
		return start_segment(writer, end->segment, err);
	fd = openat(writer->dir.fd, segment_name(end->segment, false, name),
		    O_WRONLY | O_CLOEXEC | O_NOFOLLOW);
	if (fd < 0)
		return fail_errno(err, "cannot open %s/%s", writer->dir.path, name);
	use_segment(writer, fd, end);
	return 0;
}

int log_writer_open(const char *state_dir, uint64_t segment_bytes, struct log_writer **out,
		    struct error *err)
{
	AUTO(log_writer_close_auto) struct log_writer *writer = xcalloc(1, sizeof(*writer));
	struct log_end end;

	writer->dir = LOG_DIR_INIT;
	writer->fd = -1;
	writer->segment_bytes = segment_bytes ? segment_bytes : DEFAULT_SEGMENT_BYTES;
	if (writer->segment_bytes > INT64_MAX)
		writer->segment_bytes = INT64_MAX;
	if (ledger_init(&writer->ledger, err) < 0 || lock_log(writer, state_dir, err) < 0 ||
	    log_recover(&writer->dir, &writer->ledger, &end, err) < 0 ||
	    resume(writer, &end, err) < 0 || record_asides(writer, err) < 0)
		return -1;
	if (end.uncompressed)
		compressor_start(&writer->compressor, &writer->dir, writer->segment - 1);
	*out = TAKE(writer);
	return 0;
}

void log_writer_close(struct log_writer *writer)
{
	struct error err;

	if (!writer)
		return;
	if (writer->fd >= 0 && log_sync(writer, &err) < 0)
		warn("the last records may be lost: %s", err.text);
	compressor_wait(&writer->compressor);
	close_descriptor(&writer->fd);
	log_dir_close(&writer->dir);
	ledger_clear(&writer->ledger);
	free(writer->buffer);
	free(writer);
}
