#include "audit/fold.h"

#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

#include "base/clock.h"

#define SETS 32
#define WAYS 8
#define US_PER_SECOND 1000000
/* An operation earns credit as time passes, up to this, and pays for each record of its own. */
#define CREDIT_US (FOLD_BURST / FOLD_RATE * US_PER_SECOND)
#define USUAL_KEY_SIZE 1024

_Static_assert(FOLD_RETRY_BURST / FOLD_RETRY_RATE == FOLD_BURST / FOLD_RATE, "one limit for both");

/* Repeats that wait. They are the same byte for byte, so equal hashes can never merge two. */
struct held {
	struct slot *slot;
	uint64_t count, time, last_time;
	uint32_t pid, ppid;
	bool mixed_pids;
	size_t size;
	uint8_t key[]; /* the record, packed without its time and its process's ids */
};

/* An operation that was seen lately. */
struct slot {
	uint64_t hash, time;
	struct held *held; /* or NULL */
	uint32_t credit, retry_credit;
	uint32_t pid;
};

struct fold_table {
	uint64_t seed, time;
	VEC(struct held *) held; /* oldest first */
	size_t held_bytes;
	struct slot slots[SETS][WAYS];
};

static uint64_t hash_of(uint64_t hash, const uint8_t *bytes, size_t size)
{
	for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
		uint64_t word = 0;
		__uint128_t product;

		if (size - at >= sizeof(word))
			memcpy(&word, bytes + at, sizeof(word));
		else
			memcpy(&word, bytes + at, size - at);
		product = (__uint128_t)(hash ^ word) * 0x9e3779b97f4a7c15;
		hash = (uint64_t)product ^ (uint64_t)(product >> 64);
	}
	return hash;
}

static uint64_t store(struct log_writer *log, Bailiff__Event *record)
{
	struct error ignored;

	return log_append(log, record, &ignored) < 0 ? record->count : 0;
}

static uint64_t store_held(struct log_writer *log, const struct held *held)
{
	Bailiff__Event *record = bailiff__event__unpack(NULL, held->size, held->key);
	uint64_t refused;

	if (!record)
		return held->count;
	record->count = held->count;
	record->time = held->time;
	record->last_time = held->count > 1 ? held->last_time : 0;
	record->mixed_pids = held->mixed_pids;
	if (record->actor) {
		record->actor->pid = held->pid;
		record->actor->ppid = held->ppid;
	}
	refused = store(log, record);
	bailiff__event__free_unpacked(record, NULL);
	return refused;
}

uint64_t fold_release(struct fold *fold, struct log_writer *log)
{
	struct fold_table *table = fold->table;
	uint64_t refused = 0;

	if (!table)
		return 0;
	VEC_EACH (held, &table->held) {
		refused += store_held(log, *held);
		(*held)->slot->held = NULL;
		free(*held);
	}
	table->held.count = table->held_bytes = 0;
	return refused;
}

/* The operation's own slot, or else the one of its set that has gone unused for longest. */
static struct slot *find_slot(struct fold_table *table, uint64_t hash)
{
	struct slot *set = table->slots[hash % SETS], *oldest = set;

	for (struct slot *slot = set; slot < set + WAYS; slot++) {
		if (slot->hash == hash)
			return slot;
		if (slot->time < oldest->time)
			oldest = slot;
	}
	return oldest;
}

/* Failing to pay uses the credit up, so a flood stays folded until it slows down. */
static bool pay(uint32_t *credit, uint64_t earned, uint32_t rate)
{
	uint32_t price = US_PER_SECOND / rate, balance = MIN(*credit + earned, CREDIT_US);

	*credit = balance >= price ? balance - price : 0;
	return balance >= price;
}

static bool deserves_record(struct slot *slot, const Bailiff__Event *record, uint32_t pid)
{
	uint64_t earned = record->time > slot->time ? (record->time - slot->time) / 1000 : 0;
	bool deserves = pay(&slot->credit, earned, FOLD_RATE);

	if (pid != slot->pid)
		slot->retry_credit = CREDIT_US;
	if (record->verdict != BAILIFF__VERDICT__ALLOWED)
		deserves &= pay(&slot->retry_credit, earned, FOLD_RETRY_RATE);
	slot->time = record->time;
	slot->pid = pid;
	return deserves;
}

static void hold(struct fold_table *table, struct slot *slot, const Bailiff__Event *record,
		 const ProtobufCBufferSimple *key)
{
	struct held *held = slot->held;

	if (!held) {
		held = slot->held = xcalloc(1, sizeof(*held) + key->len);
		*held = (struct held){ .slot = slot,
				       .time = record->time,
				       .pid = slot->pid,
				       .ppid = record->actor ? record->actor->ppid : 0,
				       .size = key->len };
		memcpy(held->key, key->data, key->len);
		VEC_PUSH(&table->held, held);
		table->held_bytes += key->len;
	}
	held->count++;
	held->last_time = MAX(held->last_time, record->time);
	held->mixed_pids |= held->pid != slot->pid;
}

static void pack_key(const Bailiff__Event *record, ProtobufCBufferSimple *key)
{
	Bailiff__Event bare = *record;
	Bailiff__Actor actor;

	if (record->actor) {
		actor = *record->actor;
		actor.pid = actor.ppid = 0;
		bare.actor = &actor;
	}
	bare.time = bare.count = 0;
	bailiff__event__pack_to_buffer(&bare, &key->base);
}

static void key_clear(ProtobufCBufferSimple *key)
{
	PROTOBUF_C_BUFFER_SIMPLE_CLEAR(key);
}

static struct fold_table *table_new(void)
{
	struct fold_table *table = xcalloc(1, sizeof(*table));

	/* A workload that could guess it would only have a record wait for a second. */
	if (getrandom(&table->seed, sizeof(table->seed), GRND_NONBLOCK) < 0)
		table->seed = time_now_ns();
	return table;
}

uint64_t fold_append(struct fold *fold, struct log_writer *log, Bailiff__Event *record)
{
	struct fold_table *table = fold->table ? fold->table : table_new();
	uint8_t room[USUAL_KEY_SIZE];
	AUTO(key_clear) ProtobufCBufferSimple key = PROTOBUF_C_BUFFER_SIMPLE_INIT(room);
	uint32_t pid = record->actor ? record->actor->pid : 0;
	uint64_t hash, refused = 0;
	struct slot *slot;

	fold->table = table;
	table->time = record->time;
	pack_key(record, &key);
	hash = hash_of(table->seed, key.data, key.len);
	slot = find_slot(table, hash);
	if (slot->hash != hash ||
	    (slot->held &&
	     (slot->held->size != key.len || memcmp(slot->held->key, key.data, key.len) != 0))) {
		refused = fold_release(fold, log);
		*slot = (struct slot){ hash, record->time, NULL, CREDIT_US, CREDIT_US, pid };
	}
	if (deserves_record(slot, record, pid)) {
		refused += fold_release(fold, log);
		return refused + store(log, record);
	}
	hold(table, slot, record, &key);
	return table->held_bytes >= FOLD_HELD_BYTES ? fold_release(fold, log) : 0;
}

void fold_trim(struct fold *fold, uint64_t now)
{
	if (fold->table && !fold->table->held.count &&
	    now - fold->table->time > CREDIT_US * 1000ull)
		fold_clear(fold);
}

void fold_clear(struct fold *fold)
{
	if (fold->table)
		free(fold->table->held.items);
	free(TAKE(fold->table));
}
