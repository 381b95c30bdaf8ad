#include "daemon/coverage.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "daemon/log_worker.h"
#include "daemon/probes.h"
#include "daemon/saved.h"
#include "event/fields.h"
#include "host/cgroup.h"
#include "kernel/programs.h"
#include "kernel/upgrade.h"

/*
 * Freezes every sandbox, since an agent that cannot start cannot tell which are in audit mode. The
 * next agent that starts will find the skipped calls, and record the gap.
 */
static void freeze_all(void)
{
	AUTO(strings_clear) struct strings paths = { 0 };
	struct error ignored;

	cgroup_list(&paths);
	cgroup_list_attached(&paths);
	VEC_EACH (path, &paths)
		cgroup_write(*path, "cgroup.freeze", "1", &ignored);
}

static int upgrade(struct error *err)
{
	if (programs_check_sound(err) < 0) {
		freeze_all();
		return add_context(err, "the running sandboxes are frozen");
	}
	return upgrade_programs(saved_compile, err);
}

int coverage_open(struct registry *registry, struct error *err)
{
	enum pin_state state = programs_state();
	bool in_use = state == PINS_OTHER_BUILD && cgroup_count_running();

	if (state != PINS_OURS && (in_use ? upgrade(err) : programs_install(err)) < 0)
		return -1;
	return skips_open(&registry->skips, err);
}

static void freeze(struct registry *registry)
{
	struct entry *entry;
	struct error err;

	TAILQ_FOREACH (entry, &registry->entries, in_order)
		if (entry->start && !entry->cause &&
		    strcmp(entry->start->start->mode, "audit") != 0 &&
		    cgroup_write(entry->path, "cgroup.freeze", "1", &err) < 0)
			error_print(&err);
}

/* Freezes the enforcing sandboxes and records a gap. Returns whether the records were signed. */
static bool report_gap(struct registry *registry, const char *cause)
{
	AUTO_FREE Bailiff__Event *gaps = xcalloc(registry->count + 1, sizeof(*gaps));
	AUTO_FREE Bailiff__Event **list = xcalloc(registry->count + 1, sizeof(*list));
	struct entry *entry;
	struct error err;
	size_t count = 0;

	freeze(registry);
	probes_forget(registry);
	warn("%s; the enforcing sandboxes are frozen", cause);
	gaps[count++] = agent_record(ACTION_AGENT_GAP, NULL, 0, cause);
	TAILQ_FOREACH (entry, &registry->entries, in_order)
		if (entry->start)
			gaps[count++] = loss_record(entry->id, ACTION_LOSS_GAP, 0, cause);
	for (size_t i = 0; i < count; i++)
		list[i] = &gaps[i];
	return log_worker_append(registry, list, count, true, &err) == 0;
}

/*
 * An observer decides nothing, so the most that a skipped run costs is one event. These calls
 * missed its backup too, so nothing says whose they were, and each sandbox may have lost them.
 */
static void report_unobserved(struct registry *registry, uint64_t lost)
{
	static const char cause[] = "the kernel skipped a program that only records, on calls "
				    "that may have been this sandbox's";
	struct entry *entry;
	struct error err;

	TAILQ_FOREACH (entry, &registry->entries, in_order) {
		if (!entry->start)
			continue;
		/*
		 * Append before counting, or the worker would report it too. If this fails, the
		 * count remains.
		 */
		log_worker_append_loss(entry, ACTION_LOSS_LOST, lost, cause, &err);
		if (entry->lifted) {
			entry->final.produced += lost;
			entry->final.lost += lost;
			log_worker_track(entry);
		} else if (skips_charge(entry->cgroup, lost, &err) < 0) {
			error_print(&err);
		}
	}
	if (skips_note((struct skip_counts){ .observing = lost }, &err) < 0)
		error_print(&err);
}

/* Their number shows at each sandbox's end, when the log is compared with the kernel's count. */
static void report_stranded(struct registry *registry)
{
	static const char cause[] = "an upgrade replaced the event buffer, and the events that "
				    "waited in the old one are lost";
	struct entry *entry;
	struct error err;

	TAILQ_FOREACH (entry, &registry->entries, in_order)
		if (entry->start &&
		    log_worker_append_loss(entry, ACTION_LOSS_UNKNOWN, 0, cause, &err) < 0)
			return;
	upgrade_note_recorded();
}

void coverage_check(struct registry *registry)
{
	struct skip_counts skips = skips_new(registry->skips);
	uint64_t skipped = skips.judging;
	struct error err;

	if (upgrade_stranded_events())
		report_stranded(registry);
	if (skips.observing)
		report_unobserved(registry, skips.observing);
	if (programs_check_sound(&err) == 0)
		registry->unsound = false;
	else if (!registry->unsound)
		registry->unsound = report_gap(registry, err.text);
	if (skipped) {
		AUTO_FREE char *cause =
			skipped > INT64_MAX
				? xstrdup("an upgrade was cut short, and the count of skipped "
					  "calls lost")
				: xasprintf("the kernel skipped bailiff's programs on %" PRIu64
					    " call%s",
					    skipped, plural(skipped));

		if (report_gap(registry, cause) &&
		    skips_note((struct skip_counts){ .judging = skipped }, &err) < 0)
			error_print(&err);
	}
}
