#include "workers/log/pending_repeats.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/file.h"

#define MAGIC "repeats1"
/* A kill can come between any two stores, but never reorders them. Only the compiler could. */
#define IN_ORDER() atomic_signal_fence(memory_order_seq_cst)

/* The file is in the host's byte order, since it does not outlast a boot. */
struct repeats {
	uint64_t count, time, last_time;
	uint32_t pid, ppid, mixed_pids;
	uint32_t size;
	uint8_t key[]; /* padded to a multiple of 8 bytes */
};

struct held {
	char magic[8];
	uint32_t used;
	uint32_t unconfirmed; /* 1 more than the offset of those whose count may be 1 too high, or 0
			       */
	uint8_t bytes[HELD_BYTES - 16];
};

_Static_assert(sizeof(struct held) == HELD_BYTES && sizeof(struct repeats) == 40,
	       "a stored format");

static size_t room_for(size_t key_size)
{
	return sizeof(struct repeats) + roundup(key_size, sizeof(uint64_t));
}

struct held *held_open(const char *path)
{
	AUTO_CLOSE int fd =
		path ? open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600) : -1;
	struct held *held = MAP_FAILED;

	/* On a full filesystem, the first use of a hole would be a SIGBUS. */
	if (fd >= 0 && posix_fallocate(fd, 0, sizeof(*held)) == 0)
		held = mmap(NULL, sizeof(*held), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (held == MAP_FAILED)
		held = mmap(NULL, sizeof(*held), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (held == MAP_FAILED)
		return NULL;
	memcpy(held->magic, MAGIC, sizeof(held->magic));
	return held;
}

void held_close(struct held *held, const char *path)
{
	munmap(held, sizeof(*held));
	if (path)
		unlink(path);
}

struct repeats *held_begin(struct held *held, struct operation_key key, const Bailiff__Event *first)
{
	struct repeats *repeats = (void *)(held->bytes + held->used);

	if (room_for(key.size) > sizeof(held->bytes) - held->used)
		return NULL;
	*repeats = (struct repeats){ .time = first->time,
				     .pid = first->actor ? first->actor->pid : 0,
				     .ppid = first->actor ? first->actor->ppid : 0,
				     .size = key.size };
	memcpy(repeats->key, key.bytes, key.size);
	IN_ORDER();
	held->used += room_for(key.size);
	return repeats;
}

bool repeats_are_of(const struct repeats *repeats, struct operation_key key)
{
	return repeats->size == key.size && memcmp(repeats->key, key.bytes, key.size) == 0;
}

void held_count(struct held *held, struct repeats *repeats, const Bailiff__Event *record)
{
	repeats->time = MIN(repeats->time, record->time);
	repeats->last_time = MAX(repeats->last_time, record->time);
	repeats->mixed_pids |= record->actor && record->actor->pid != repeats->pid;
	held->unconfirmed = (uint8_t *)repeats - held->bytes + 1;
	IN_ORDER();
	repeats->count++;
}

void held_confirm(struct held *held)
{
	held->unconfirmed = 0;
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

/* They leave the file before they enter the log. `sandbox_id` is NULL for this agent's own. */
static uint64_t store_all(struct held *held, const char *sandbox_id, struct log_writer *log)
{
	size_t used = TAKE_AS(held->used, 0), unconfirmed = TAKE_AS(held->unconfirmed, 0);
	uint64_t refused = 0;

	IN_ORDER();
	used = MIN(used, sizeof(held->bytes));
	for (size_t at = 0; used - at >= sizeof(struct repeats);) {
		struct repeats *repeats = (void *)(held->bytes + at);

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

uint64_t held_release(struct held *held, struct log_writer *log)
{
	return store_all(held, NULL, log);
}

/* What cannot be read here is found missing when the sandbox ends, and reported lost. */
void held_recover(const char *path, const char *sandbox_id, struct log_writer *log)
{
	AUTO_FREE struct held *held = NULL;
	AUTO_FREE char *bytes = NULL;
	struct error ignored;
	size_t size;

	if (file_read(AT_FDCWD, path, sizeof(*held), &bytes, &size, &ignored) < 0 ||
	    unlink(path) < 0)
		return;
	held = memcpy(xcalloc(1, sizeof(*held)), bytes, size);
	if (memcmp(held->magic, MAGIC, sizeof(held->magic)) == 0)
		store_all(held, sandbox_id, log);
}
