/* A sandbox's end: from noticing it to the record that makes its account add up. */
#include <errno.h>
#include <sys/stat.h>

#include "event/totals.h"
#include "base/clock.h"
#include "host/cgroup.h"
#include "daemon/attached.h"
#include "daemon/registry_parts.h"

/* How long an event may stay out of reach, behind one that another task has only half written. */
#define STRAGGLER_WAIT_MS 5000

static void set_cause(struct registry *registry, struct entry *entry, const char *cause, int status)
{
	if (entry->cause)
		return;
	entry->cause = xstrdup(cause);
	entry->status = status;
	registry->ending++;
}

static bool has_gone(const struct entry *entry)
{
	struct stat status;

	if (stat(entry->path, &status) < 0)
		return errno == ENOENT;
	return status.st_ino != entry->cgroup;
}

void registry_end(struct registry *registry, struct entry *entry, const char *cause, int status)
{
	struct error err;

	if (!entry->lifted && !has_gone(entry) && cgroup_kill(entry->path, &err) < 0)
		error_print(&err);
	set_cause(registry, entry, cause, status);
}

/* From here on another sandbox may have the cgroup, and so the same key in the kernel. */
void registry_lift(struct registry *registry, struct entry *entry, const char *cause)
{
	set_cause(registry, entry, cause, -1);
	if (entry->lifted)
		return;
	if (entry->gate)
		gate_close(TAKE(entry->gate), true);
	if (kernel_find_sandbox(registry->kernel, entry->cgroup, &entry->final))
		entry->final.produced += gates_lookups(&registry->gates, entry->cgroup);
	kernel_remove_sandbox(registry->kernel, entry->cgroup);
	if (entry->final.signal_files)
		kernel_sweep();
	gates_forget(&registry->gates, entry->cgroup);
	entry->lifted = registry->spare_tables = true;
	entry->lifted_at = boot_clock_ns();
	registry_read(registry);
}

/*
 * The kernel counts every event that it produces. What is neither stored nor reported lost by now
 * went with an agent that crashed. Returns 1 while more may still arrive.
 */
static int settle_account(struct registry *registry, struct entry *entry, struct error *err)
{
	const Bailiff__Totals *totals = &entry->live->totals;
	const struct sandbox *sandbox = &entry->final;
	uint64_t accounted;
	bool stranded = registry->log_failing && totals_operations(totals) < sandbox->produced &&
			!intake_read_into_reserve(registry);

	coverage_check(registry);
	intake_release(entry);
	if (!sandbox->cgroup)
		return registry_append_loss(
			registry, entry, "unknown", 0,
			"the host went down, or the programs were removed, before the "
			"sandbox's end was recorded",
			err);
	if (intake_report_losses(entry, sandbox, err) < 0)
		return -1;
	accounted = totals_operations(totals);
	if (accounted >= sandbox->produced)
		return 0;
	if (stranded)
		return registry_append_loss(registry, entry, "lost", sandbox->produced - accounted,
					    "the log's disk was full", err);
	if (registry->read_until < entry->lifted_at ||
	    monotonic_ms() - entry->empty_since_ms < STRAGGLER_WAIT_MS)
		return 1;
	return registry_append_loss(registry, entry, "lost", sandbox->produced - accounted,
				    "an agent stopped before it had stored them", err);
}

static int append_end(struct registry *registry, struct entry *entry, struct error *err)
{
	Bailiff__Event event = BAILIFF__EVENT__INIT;
	Bailiff__SandboxEnd end = BAILIFF__SANDBOX_END__INIT;

	end.cause = entry->cause;
	end.status = entry->status;
	event.type = "sandbox";
	event.action = "end";
	event.sandbox_id = entry->id;
	event.end = &end;
	return log_append(registry->log, &event, err);
}

static void try_finish(struct registry *registry, struct entry *entry)
{
	struct error err, leftover;
	int result = 0;

	if (!entry->lifted && !has_gone(entry) && !cgroup_is_empty(entry->path))
		return;
	registry_lift(registry, entry, entry->cause);
	if (!entry->empty_since_ms)
		entry->empty_since_ms = monotonic_ms();
	if (entry->live) {
		registry_read(registry);
		result = registry->log_failing ? log_flush(registry->log, &err) : 0;
		if (result < 0)
			entry->empty_since_ms = 0;
		else
			result = settle_account(registry, entry, &err);
		if (result > 0)
			return;
		/* With no room for the record, whoever waits is told. A later step tries again. */
		if (result < 0 || append_end(registry, entry, &err) < 0) {
			registry->on_end(registry->context, entry, &err);
			return;
		}
		result = log_sync(registry->log, &err);
	}
	if (entry->attached)
		attached_forget(entry);
	else if (cgroup_remove(entry->path, &leftover) < 0)
		error_print(&leftover);
	registry->on_end(registry->context, entry, result < 0 ? &err : NULL);
	registry_forget(registry, entry);
}

void registry_step(struct registry *registry)
{
	struct entry *entry = TAILQ_FIRST(&registry->entries), *next;

	for (; entry && registry->ending; entry = next) {
		next = TAILQ_NEXT(entry, in_order);
		if (entry->cause)
			try_finish(registry, entry);
	}
}

static void end_if_abandoned(struct registry *registry, struct entry *entry)
{
	struct error err;
	AUTO_CLOSE int lock = cgroup_lock(entry->path, &err);

	if (lock >= 0 || err.code == ENOENT)
		registry_end(registry, entry, lock >= 0 ? "abandoned" : "unknown", -1);
}

void registry_notice_end(struct registry *registry, struct entry *entry)
{
	if (entry->attached && has_gone(entry))
		registry_lift(registry, entry, "ended");
	else if (!entry->attached && !entry->owned && !entry->cause)
		end_if_abandoned(registry, entry);
}
