#include "audit/fold.h"

#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

#include "audit/held.h"
#include "base/clock.h"

#define SETS 32
#define WAYS 8
#define US_PER_SECOND 1000000
/* An operation earns credit as time passes, up to this, and pays for each record of its own. */
#define CREDIT_US (FOLD_BURST / FOLD_RATE * US_PER_SECOND)
#define USUAL_KEY_SIZE 1024

_Static_assert(FOLD_RETRY_BURST / FOLD_RETRY_RATE == FOLD_BURST / FOLD_RATE, "one limit for both");

/* An operation that was seen lately. */
struct slot {
	uint64_t hash, time;
	struct repeats *repeats; /* or NULL */
	uint32_t credit, retry_credit;
	uint32_t pid;
};

struct fold_table {
	uint64_t seed, time;
	struct held *held;          /* NULL until it is needed */
	VEC(struct slot *) holding; /* those that have repeats */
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

uint64_t fold_release(struct fold *fold, struct log_writer *log)
{
	struct fold_table *table = fold->table;

	if (!table || !table->holding.count)
		return 0;
	VEC_EACH (slot, &table->holding)
		(*slot)->repeats = NULL;
	table->holding.count = 0;
	return held_release(table->held, log);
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

/* False if there is no room. */
static bool hold(struct fold *fold, struct slot *slot, const Bailiff__Event *record,
		 struct operation_key key)
{
	struct fold_table *table = fold->table;

	if (!table->held)
		table->held = held_open(fold->path);
	if (!slot->repeats) {
		slot->repeats = table->held ? held_begin(table->held, key, record) : NULL;
		if (!slot->repeats)
			return false;
		VEC_PUSH(&table->holding, slot);
	}
	held_count(table->held, slot->repeats, record);
	return true;
}

static struct operation_key pack_key(const Bailiff__Event *record, ProtobufCBufferSimple *buffer)
{
	Bailiff__Event bare = *record;
	Bailiff__Actor actor;

	if (record->actor) {
		actor = *record->actor;
		actor.pid = actor.ppid = 0;
		bare.actor = &actor;
	}
	bare.time = bare.count = 0;
	bailiff__event__pack_to_buffer(&bare, &buffer->base);
	return (struct operation_key){ buffer->data, buffer->len };
}

static void buffer_clear(ProtobufCBufferSimple *buffer)
{
	PROTOBUF_C_BUFFER_SIMPLE_CLEAR(buffer);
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
	AUTO(buffer_clear) ProtobufCBufferSimple buffer = PROTOBUF_C_BUFFER_SIMPLE_INIT(room);
	struct operation_key key = pack_key(record, &buffer);
	uint64_t hash = hash_of(table->seed, key.bytes, key.size), refused = 0;
	uint32_t pid = record->actor ? record->actor->pid : 0;
	struct slot *slot = find_slot(table, hash);
	struct error ignored;

	fold->table = table;
	table->time = record->time;
	/* Equal hashes never merge two operations: those that are held are compared in full. */
	if (slot->hash != hash || (slot->repeats && !repeats_are_of(slot->repeats, key))) {
		refused = fold_release(fold, log);
		*slot = (struct slot){ hash, record->time, NULL, CREDIT_US, CREDIT_US, pid };
	}
	if (!deserves_record(slot, record, pid) && hold(fold, slot, record, key))
		return 0;
	refused += fold_release(fold, log);
	return refused + (log_append(log, record, &ignored) < 0);
}

void fold_confirm(struct fold *fold)
{
	if (fold->table && fold->table->held)
		held_confirm(fold->table->held);
}

void fold_trim(struct fold *fold, uint64_t now)
{
	if (fold->table && !fold->table->holding.count &&
	    now - fold->table->time > CREDIT_US * 1000ull)
		fold_clear(fold);
}

void fold_clear(struct fold *fold)
{
	AUTO_FREE struct fold_table *table = TAKE(fold->table);

	if (table && table->held)
		held_close(table->held, fold->path);
	if (table)
		free(table->holding.items);
}
