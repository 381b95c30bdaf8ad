#include "daemon/ending.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "control/control.h"
#include "daemon/coverage.h"
#include "daemon/gateway.h"
#include "daemon/layers.h"
#include "daemon/log_worker.h"
#include "daemon/name_files.h"
#include "daemon/net_worker.h"
#include "daemon/saved.h"
#include "daemon/trips.h"
#include "daemon/trust_folder.h"
#include "event/fields.h"
#include "host/cgroup.h"
#include "host/fixture_places.h"
#include "host/usage.h"
#include "kernel/trips.h"

static void set_cause(struct entry *entry, const char *cause, int status)
{
	if (entry->cause)
		return;
	entry->cause = xstrdup(cause);
	entry->status = status;
	entry->ending_ms = monotonic_ms();
	entry->registry->ending++;
}

static bool has_gone(const struct entry *entry)
{
	struct stat status;

	if (stat(entry->path, &status) < 0)
		return errno == ENOENT;
	return status.st_ino != entry->cgroup;
}

void sandbox_end(struct entry *entry, const char *cause, int status)
{
	struct error err;

	if (!entry->lifted && !has_gone(entry) && cgroup_kill(entry->path, &err) < 0)
		error_print(&err);
	set_cause(entry, cause, status);
}

/* However the end was noticed, a trip may be its real cause. */
static void blame_trip(struct entry *entry)
{
	if (!(entry->trips & TRIPS_KILLED) &&
	    !(entry->trips & TRIPS_FROZEN && is(entry->cause, "exited")))
		return;
	free(entry->cause);
	entry->cause = xstrdup(CAUSE_RULE);
	entry->status = STATUS_RULE;
}

/* Takes the final counts now, since a new sandbox may then reuse the cgroup and its key. */
void sandbox_lift(struct entry *entry, const char *cause)
{
	struct registry *registry = entry->registry;
	struct sandbox sandbox = { 0 };
	struct gate_ports gate = { 0 };
	uint64_t requests;

	set_cause(entry, cause, -1);
	if (entry->lifted)
		return;
	requests = gateway_end(entry);
	trust_folder_end(entry);
	name_files_end(entry);
	gate_remove(entry);
	trips_end(entry);
	blame_trip(entry);
	entry->final.known = kernel_find_sandbox(registry->kernel, entry->cgroup, &sandbox);
	kernel_remove_sandbox(registry->kernel, entry->cgroup);
	if (entry->wired)
		kernel_remove_trips(entry->cgroup);
	if (sandbox.tools)
		kernel_remove_tools(entry->cgroup);
	if (sandbox.signal_files)
		kernel_sweep();
	kernel_find_gate(&registry->maps, entry->cgroup, &gate);
	kernel_remove_gate(&registry->maps, entry->cgroup);
	entry->final.produced = sandbox.produced + gate.lookups + requests;
	entry->final.lost = sandbox.lost;
	entry->final.time = boot_clock_ns();
	entry->lifted = registry->spare_tables = true;
	log_worker_track(entry);
}

/* Whoever ends an attested sandbox, its `run` has yet to record its files. */
static bool awaits_files(const struct entry *entry)
{
	return entry->start && entry->start->start->attest && entry->owned && !entry->owner_done &&
	       monotonic_ms() - entry->ending_ms < FILES_PATIENCE_SECONDS * UINT64_C(1000);
}

/* An attached cgroup's counters also cover the time before the sandbox. */
static int record_end(struct entry *entry, Bailiff__Reply **reply, struct error *err)
{
	struct usage usage = { 0 };
	Bailiff__Resources resources;

	if (entry->attached || has_gone(entry))
		return log_worker_end(entry, NULL, reply, err);
	usage_read(entry->path, &usage);
	resources = usage_record(&usage);
	return log_worker_end(entry, &resources, reply, err);
}

static void try_finish(struct entry *entry)
{
	struct registry *registry = entry->registry;
	AUTO_MESSAGE Bailiff__Reply *reply = NULL;
	struct error err;

	if (!entry->lifted && !has_gone(entry) && !cgroup_is_empty(entry->path)) {
		/* A supervisor may have put a new process there since it was killed. */
		cgroup_kill(entry->path, &err);
		return;
	}
	sandbox_lift(entry, entry->cause);
	if (awaits_files(entry))
		return;
	if (entry->start) {
		coverage_check(registry);
		/*
		 * If the end record cannot be written, tell whoever is waiting. A later step tries
		 * again.
		 */
		if (trips_record(entry, &err) < 0 || record_end(entry, &reply, &err) < 0) {
			registry->on_end(registry->context, entry, &err);
			return;
		}
		if (reply->again)
			return;
	}
	if (!entry->attached && cgroup_remove(entry->path, &err) < 0)
		error_print(&err);
	error_set(&err, 0, "%s", reply ? reply->trouble : "");
	if (entry->probed)
		fixtures_sweep(entry->id);
	saved_remove(entry->id);
	layers_tidy(registry, entry);
	registry->on_end(registry->context, entry, *err.text ? &err : NULL);
	gateway_forget(entry);
	registry_forget(entry);
}

void registry_step(struct registry *registry)
{
	struct entry *entry = TAILQ_FIRST(&registry->entries), *next;

	for (; entry && registry->ending; entry = next) {
		next = TAILQ_NEXT(entry, in_order);
		if (entry->cause)
			try_finish(entry);
	}
}

static void end_if_abandoned(struct entry *entry)
{
	struct error err;
	AUTO_CLOSE int lock = cgroup_lock(entry->path, &err);

	if (lock >= 0 || err.code == ENOENT)
		sandbox_end(entry, lock >= 0 ? "abandoned" : "unknown", -1);
}

void sandbox_notice_end(struct entry *entry)
{
	if (entry->attached && has_gone(entry))
		sandbox_lift(entry, "ended");
	else if (!entry->attached && !entry->owned && !entry->cause)
		end_if_abandoned(entry);
}
