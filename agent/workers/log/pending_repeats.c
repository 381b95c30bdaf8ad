#include "workers/log/pending_repeats.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/file.h"

#define MAGIC "repeats1"
/* We can be killed between any two stores, so keep the compiler from reordering them. */
#define IN_ORDER() atomic_signal_fence(memory_order_seq_cst)

/* The file is in the host's byte order, since it does not outlast a boot. */
struct repeats {
	uint64_t count, time, last_time;
	uint32_t pid, ppid, mixed_pids;
	uint32_t size;
	uint8_t key[]; /* padded to a multiple of 8 bytes */
};

struct pending_repeats {
	char magic[8];
	uint32_t used;
	/* 1 + the offset of the entry whose last count is unconfirmed, or 0. */
	uint32_t unconfirmed;
	uint8_t bytes[PENDING_REPEATS_BYTES - 16];
};

_Static_assert(sizeof(struct pending_repeats) == PENDING_REPEATS_BYTES &&
		       sizeof(struct repeats) == 40,
	       "a stored format");

static size_t room_for(size_t key_size)
{
	return sizeof(struct repeats) + roundup(key_size, sizeof(uint64_t));
}

struct pending_repeats *pending_repeats_open(const char *path)
{
	AUTO_CLOSE int fd =
		path ? open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600) : -1;
	struct pending_repeats *pending = MAP_FAILED;

	/* Allocate first: on a full filesystem, touching an unallocated page would be a SIGBUS. */
	if (fd >= 0 && posix_fallocate(fd, 0, sizeof(*pending)) == 0)
		pending = mmap(NULL, sizeof(*pending), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (pending == MAP_FAILED)
		pending = mmap(NULL, sizeof(*pending), PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (pending == MAP_FAILED)
		return NULL;
	memcpy(pending->magic, MAGIC, sizeof(pending->magic));
	return pending;
}

void pending_repeats_close(struct pending_repeats *pending, const char *path)
{
	munmap(pending, sizeof(*pending));
	if (path)
		unlink(path);
}

struct repeats *pending_repeats_begin(struct pending_repeats *pending, struct operation_key key,
				      const Bailiff__Event *first)
{
	struct repeats *repeats = (void *)(pending->bytes + pending->used);

	if (room_for(key.size) > sizeof(pending->bytes) - pending->used)
		return NULL;
	*repeats = (struct repeats){ .time = first->time,
				     .pid = first->actor ? first->actor->pid : 0,
				     .ppid = first->actor ? first->actor->ppid : 0,
				     .size = key.size };
	memcpy(repeats->key, key.bytes, key.size);
	IN_ORDER();
	pending->used += room_for(key.size);
	return repeats;
}

bool repeats_are_of(const struct repeats *repeats, struct operation_key key)
{
	return repeats->size == key.size && memcmp(repeats->key, key.bytes, key.size) == 0;
}

void pending_repeats_count(struct pending_repeats *pending, struct repeats *repeats,
			   const Bailiff__Event *record)
{
	repeats->time = MIN(repeats->time, record->time);
	repeats->last_time = MAX(repeats->last_time, record->time);
	repeats->mixed_pids |= record->actor && record->actor->pid != repeats->pid;
	pending->unconfirmed = (uint8_t *)repeats - pending->bytes + 1;
	IN_ORDER();
	repeats->count++;
}

void pending_repeats_confirm(struct pending_repeats *pending)
{
	pending->unconfirmed = 0;
}

static bool is_decision_of(const Bailiff__Event *record, const char *sandbox_id)
{
	return record && record->verdict && !record->start && !record->end && !record->probe &&
	       (!sandbox_id || strcmp(record->sandbox_id, sandbox_id) == 0);
}

static bool store(const struct repeats *repeats, const char *sandbox_id, struct log_writer *log)
{
	Bailiff__Event *record = bailiff__event__unpack(NULL, repeats->size, repeats->key);
	bool stored = is_decision_of(record, sandbox_id);
	struct error ignored;

	if (stored) {
		record->count = repeats->count;
		record->time = repeats->time;
		record->last_time = repeats->count > 1 ? repeats->last_time : 0;
		record->mixed_pids = repeats->count > 1 && repeats->mixed_pids;
		if (record->actor) {
			record->actor->pid = repeats->pid;
			record->actor->ppid = repeats->ppid;
		}
		stored = log_append(log, record, &ignored) == 0;
	}
	bailiff__event__free_unpacked(record, NULL);
	return stored;
}

/* Empties the file first, so a crash cannot log twice. `sandbox_id` is set only when recovering. */
static uint64_t store_all(struct pending_repeats *pending, const char *sandbox_id,
			  struct log_writer *log)
{
	size_t used = TAKE_AS(pending->used, 0), unconfirmed = TAKE_AS(pending->unconfirmed, 0);
	uint64_t refused = 0;

	IN_ORDER();
	used = MIN(used, sizeof(pending->bytes));
	for (size_t at = 0; used - at >= sizeof(struct repeats);) {
		struct repeats *repeats = (void *)(pending->bytes + at);

		if (room_for(repeats->size) > used - at)
			break;
		if (sandbox_id && unconfirmed == at + 1 && repeats->count)
			repeats->count--;
		if (repeats->count && !store(repeats, sandbox_id, log))
			refused += repeats->count;
		at += room_for(repeats->size);
	}
	return refused;
}

uint64_t pending_repeats_release(struct pending_repeats *pending, struct log_writer *log)
{
	return store_all(pending, NULL, log);
}

/*
 * Repeats that cannot be read here show up as missing when the sandbox ends, and are reported lost.
 */
void pending_repeats_recover(const char *path, const char *sandbox_id, struct log_writer *log)
{
	AUTO_FREE struct pending_repeats *pending = NULL;
	AUTO_FREE char *bytes = NULL;
	struct error ignored;
	size_t size;

	if (file_read(AT_FDCWD, path, sizeof(*pending), &bytes, &size, &ignored) < 0 ||
	    unlink(path) < 0)
		return;
	pending = memcpy(xcalloc(1, sizeof(*pending)), bytes, size);
	if (memcmp(pending->magic, MAGIC, sizeof(pending->magic)) == 0)
		store_all(pending, sandbox_id, log);
}
