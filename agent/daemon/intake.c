/* Events and lookups on their way to the log, and the count of those that do not get there. */
#include <inttypes.h>

#include "workers/log/decode.h"
#include "base/clock.h"
#include "daemon/log_room.h"
#include "daemon/registry_parts.h"

#define FLOOD_BATCH 256

/* Takes the result of a write. Says so once when the log fails, and once when it works again. */
static void note_write(struct registry *registry, int result, struct error *err)
{
	static const struct log_note resume = { "resume", "", 0, "the log can be written again" };
	struct error ignored;

	if (result == 0)
		result = log_check_ready(registry->log, err);
	if (result < 0 && !registry->log_failing) {
		error_print(err);
		log_append_note(registry->log, &(struct log_note){ "alarm", "", 0, err->text },
				&ignored);
	}
	if (result == 0 && registry->log_failing) {
		warn("%s", resume.detail);
		log_append_note(registry->log, &resume, &ignored);
	}
	registry->log_failing = result < 0;
}

static void write_out(struct registry *registry)
{
	struct error err;

	note_write(registry, log_flush(registry->log, &err), &err);
}

void registry_seal(struct registry *registry)
{
	struct error err;

	note_write(registry, log_sync(registry->log, &err), &err);
}

void intake_release(struct entry *entry)
{
	entry->dropped += fold_release(&entry->fold, entry->registry->log);
}

void intake_forget(struct entry *entry)
{
	intake_release(entry);
	fold_clear(&entry->fold);
	free(entry->fold.path);
}

/* Returns false if the log had no room. */
static bool take(struct entry *entry, Bailiff__Event *record)
{
	uint64_t before = entry->dropped;
	struct error ignored;

	/* Each of a probe's trials looks for a record of its own. */
	if (log_is_probes(record, entry->live)) {
		intake_release(entry);
		entry->dropped += log_append(entry->registry->log, record, &ignored) < 0;
	} else if (!log_room_admits(entry, record)) {
		entry->dropped++;
	} else {
		entry->dropped += fold_append(&entry->fold, entry->registry->log, record);
	}
	return entry->dropped == before;
}

/* An event leaves the kernel's buffer only once its handler has returned. */
static void confirm_last(struct registry *registry)
{
	if (registry->last_owner)
		fold_confirm(&TAKE(registry->last_owner)->fold);
}

/* A cgroup can have a second sandbox while the first one's last events are still waiting. */
static struct entry *owner_of(const struct registry *registry, const struct raw_event *event)
{
	struct entry *entry;

	LIST_FOREACH (entry, &registry->buckets[event->cgroup % SANDBOX_LIMIT], in_bucket)
		if (entry->cgroup == event->cgroup && entry->since <= event->time)
			return entry;
	return NULL;
}

void registry_on_event(void *context, const struct raw_event *event, size_t size)
{
	struct registry *registry = context;
	struct entry *entry = owner_of(registry, event);
	const Bailiff__Event *start;
	struct decoded decoded;

	confirm_last(registry);
	registry->last_owner = entry;
	registry->last_batch++;
	/* An event has its time before it has its place in the buffer. */
	if (event->time > registry->read_until)
		registry->read_until = event->time;
	/* The self-test's have no sandbox in the log. */
	if (!entry || !entry->live)
		return;
	start = entry->live->start;
	if (entry->before && event->table == entry->before->start->table &&
	    event->table != start->start->table)
		start = entry->before;
	if (!event_decode(event, size, start, withheld_redactor(entry), registry->boot_time,
			  &decoded)) {
		entry->dropped++;
		return;
	}
	if (start != entry->live->start)
		decoded.record.policy_digest = start->policy_digest;
	take(entry, &decoded.record);
	decoded_clear(&decoded);
}

static void read_events(struct registry *registry)
{
	uint64_t now = boot_clock_ns();

	registry->last_batch = 0;
	kernel_read_events(registry->kernel);
	confirm_last(registry);
	if (!registry->last_batch)
		registry->read_until = now;
}

static void read_batch(struct registry *registry)
{
	/* With no room on the disk, events wait in the kernel, which knows when to deny. */
	if (registry->log_failing)
		registry->last_batch = 0;
	else
		read_events(registry);
}

void registry_read(struct registry *registry)
{
	read_batch(registry);
	write_out(registry);
}

bool intake_read_into_reserve(struct registry *registry)
{
	if (!log_room_may_read(registry))
		return false;
	read_events(registry);
	write_out(registry);
	return true;
}

bool registry_is_flooded(const struct registry *registry)
{
	return registry->last_batch >= FLOOD_BATCH;
}

void registry_collect(struct registry *registry)
{
	uint64_t now = boot_clock_ns();
	struct entry *entry;
	size_t taken = 0;

	do {
		registry_read(registry);
		taken += registry->last_batch;
	} while (registry->last_batch && registry->read_until < now &&
		 taken < RING_BYTES / sizeof(struct raw_event));
	TAILQ_FOREACH (entry, &registry->entries, in_order)
		intake_release(entry);
	write_out(registry);
}

static bool may_go_unrecorded(const struct entry *entry)
{
	struct sandbox sandbox;

	return kernel_find_sandbox(entry->registry->kernel, entry->cgroup, &sandbox) &&
	       !sandbox.deny_on_loss;
}

bool intake_may_look_up(void *context)
{
	const struct entry *entry = context;

	return (!entry->registry->log_failing && !entry->over_limit) || may_go_unrecorded(entry);
}

bool intake_lookup(void *context, Bailiff__Event *record)
{
	struct entry *entry = context;
	bool stored;

	/*
	 * What the workload did before it asked comes first. In a flood that would cost a whole
	 * batch for each query, while every other sandbox waits for its turn.
	 */
	if (!registry_is_flooded(entry->registry))
		read_batch(entry->registry);
	record->sandbox_id = entry->id;
	stored = take(entry, record);
	fold_confirm(&entry->fold);
	write_out(entry->registry);
	return stored || may_go_unrecorded(entry);
}

int registry_append_loss(struct registry *registry, struct entry *entry, const char *action,
			 uint64_t count, const char *why, struct error *err)
{
	Bailiff__Event event = BAILIFF__EVENT__INIT;

	intake_release(entry);
	event.type = "loss";
	event.action = (char *)action;
	event.sandbox_id = entry->id;
	event.count = count;
	event.detail = (char *)why;
	return log_append(registry->log, &event, err);
}

int intake_report_losses(struct entry *entry, const struct sandbox *sandbox, struct error *err)
{
	uint64_t known = sandbox->lost + entry->dropped, reported = entry->live->totals.lost;
	const char *why =
		entry->dropped ? "the log could not be written" : "the kernel's buffer was full";
	AUTO_FREE char *over = NULL;

	if (known <= reported)
		return 0;
	if (entry->denials_stopped)
		why = "the log's disk is nearly full, and its denials would take the rest";
	else if (entry->over_limit)
		why = over = xasprintf("its allowed operations have filled their %" PRIu64
				       " bytes of the log; see sandbox_log_limit in bailiff(8)",
				       entry->log_limit);
	return registry_append_loss(entry->registry, entry, "lost", known - reported, why, err);
}
