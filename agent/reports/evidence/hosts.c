#include "reports/evidence/hosts.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

#include "base/text.h"
#include "event/fields.h"
#include "event/started.h"
#include "event/totals.h"
#include "log/store/index.h"
#include "reports/evidence/period.h"

#define DAY_NS (86400 * NS_PER_SECOND)
#define BOUND_REACH_NS (366 * DAY_NS)
#define AT(value) time_format(value, 0, (char[TIME_TEXT_SIZE]){ 0 })

/*
 * A bound is one record, and the bundle's maker picks it. One that is dated far off is more likely
 * from a clock that was wrong, in the middle of the period, than from a host that was idle.
 */
static bool is_soon_before(uint64_t earlier, uint64_t later)
{
	return earlier < later && later - earlier <= BOUND_REACH_NS;
}

static void follow_stretch(struct host_summary *host, const struct manifest *bundle,
			   const Bailiff__Event *event, size_t live)
{
	const struct stretch *stretch = &host->part->manifest->stretch;
	bool timely = event_tells_time(event);

	if (!host->held++) {
		host->first_time = event->time;
		host->opens =
			event->seq == 1 || (timely && is_soon_before(event->time, bundle->since));
	}
	host->last_time = event->time;
	if (event->seq == stretch->last)
		host->closes =
			timely && bundle->until && is_soon_before(bundle->until, event->time);
	if (event_starts_sandbox(event) && event->start && event->start->live) {
		host->counted = true;
		host->lacking |= event->start->live > live;
	}
}

static void note(struct host_summary *host, struct table *history, unsigned rank,
		 const Bailiff__Event *event, const char *what)
{
	RANK(history, ((struct tally){ .seq = event->seq, .rank = rank }), host_name(host),
	     AT(event->time), what);
}

/* Returns how the clock was set just before this record, or NULL. */
static char *follow_clock(struct host_summary *host, const Bailiff__Event *event)
{
	uint64_t boot_time =
		event->start && event_starts_sandbox(event) ? event->start->boot_time : 0;
	uint64_t before = TAKE_AS(host->time, event->time), booted;

	if (event->agent && !is(host->boot_id, event->agent->boot_id)) {
		free(TAKE_AS(host->boot_id, xstrdup(event->agent->boot_id)));
		host->boot_time = 0;
	}
	booted = boot_time ? TAKE_AS(host->boot_time, boot_time) : 0;
	if (before > event->time && times_differ(before, event->time)) {
		host->boot_time = boot_time;
		return xasprintf("The clock went back, from %s", AT(before));
	}
	if (!booted || !times_differ(booted, boot_time))
		return NULL;
	return xasprintf("The clock had been set %s by %" PRIu64 " seconds since the last start",
			 boot_time > booted ? "forward" : "back",
			 (MAX(booted, boot_time) - MIN(booted, boot_time)) /
				 (uint64_t)NS_PER_SECOND);
}

static void note_absence(struct host_summary *host, const struct manifest *bundle,
			 const Bailiff__Event *event, size_t live, struct table *history)
{
	uint64_t from = MAX(host->heard, bundle->since);
	uint64_t to = MIN(event->time, bundle->until ?: UINT64_MAX);
	AUTO_FREE char *what =
		xasprintf("The agent was back. It had %s %s, with %zu sandbox%s running",
			  host->stopped ? "stopped at" : "gone without a word some time after",
			  AT(host->heard), live, live == 1 ? "" : "es");

	host->absences++;
	host->away_ns += to > from ? to - from : 0;
	note(host, history, !!live + !host->stopped, event, what);
}

static void note_alarm(struct host_summary *host, const Bailiff__Event *event,
		       struct table *history)
{
	AUTO_FREE char *target = field_text(event->target);
	AUTO_FREE char *what = xasprintf(
		"%s: %s %s",
		event_is_coverage_gap(event) ? "A gap in coverage" : "A container ran unconfined",
		target, event->detail);

	host->alarms++;
	note(host, history, 4, event, what);
}

struct host_news host_observe(struct host_summary *host, const struct manifest *bundle,
			      const Bailiff__Event *event, size_t live, struct table *history)
{
	const struct stretch *stretch = &host->part->manifest->stretch;
	bool inside = event->seq >= stretch->first && event->seq <= stretch->last;
	bool matters = live || (inside && (event->seq > stretch->first || event->seq == 1));
	AUTO_FREE char *step = event_tells_time(event) ? follow_clock(host, event) : NULL;
	const char *name = event->agent   ? event->agent->host
			   : event->start ? event->start->host
					  : "";
	struct host_news news = { .clock_set = step && matters };

	if (*name)
		free(TAKE_AS(host->name, xstrdup(name)));
	if (inside)
		follow_stretch(host, bundle, event, live);
	if (news.clock_set) {
		host->clock_steps++;
		note(host, history, 3, event, step);
	}
	if (event->agent && event_is(event, ACTION_AGENT_START)) {
		news.agent_back = host->started && matters;
		if (news.agent_back)
			note_absence(host, bundle, event, live, history);
		host->started = true;
		host->stopped = false;
		host->heard = 0;
	} else if (!*event->sandbox_id && matters &&
		   (event_is_coverage_gap(event) || event_is(event, ACTION_AGENT_UNCONFINED))) {
		note_alarm(host, event, history);
	}
	/* What the next agent writes as it recovers comes before its start, and is no sign of life.
	 */
	if (!host->stopped && (*event->sandbox_id || event->agent))
		host->heard = MAX(host->heard, event->time);
	host->stopped |= event->agent && event_is(event, ACTION_AGENT_STOP);
	return news;
}

void host_note_unended(struct host_summary *host, uint64_t last_seq)
{
	host->padded |= last_seq < host->part->manifest->stretch.first;
}

int host_check_stretch(const struct host_summary *host, struct error *err)
{
	const struct stretch *stretch = &host->part->manifest->stretch;

	if (!stretch->first || host->held == stretch->last - stretch->first + 1)
		return 0;
	error_set(err, EBADMSG,
		  "some of the records %" PRIu64 " to %" PRIu64
		  " are left out, so a sandbox of the period may be",
		  stretch->first, stretch->last);
	return -1;
}

void host_clear(struct host_summary *host)
{
	free(host->name);
	free(host->boot_id);
}

const char *host_name(const struct host_summary *host)
{
	return host->name ?: "(no name on record)";
}

static bool reaches_end(const struct host_summary *host)
{
	return host->closes || host->part->manifest->stretch.last == host->part->checkpoint.size;
}

bool host_is_whole(const struct host_summary *host)
{
	return host->held && host->opens && reaches_end(host) && !host->lacking &&
	       (!host->padded || host->named) &&
	       (host->counted || host->part->manifest->stretch.first == 1);
}

char *host_coverage(const struct host_summary *host)
{
	if (!host->held)
		return xstrdup("Only chosen sandboxes. Others may have run.");
	if (host->lacking)
		return xstrdup("Not every sandbox: the host counted more than are here.");
	if (!host->opens || !reaches_end(host))
		return xasprintf("Only the sandboxes with a record from %s to %s.",
				 AT(host->first_time), AT(host->last_time));
	return xasprintf("Every sandbox %s%s. That holds if its clock was right at the first and "
			 "last records of its stretch, dated %s and %s.",
			 host->closes ? "of the period" : "up to the last signed record",
			 host_is_whole(host) ? ""
					     : ", except any that began earlier and left no record",
			 AT(host->first_time), AT(host->last_time));
}

#define CONCERN(format, ...) VEC_PUSH(out, xasprintf("%s: " format, host_name(host), ##__VA_ARGS__))

void host_concerns(const struct host_summary *host, const struct manifest *bundle,
		   struct strings *out)
{
	AUTO_FREE char *coverage = host_coverage(host);
	uint64_t end = MIN(bundle->until ?: UINT64_MAX, bundle->created_ns);

	if (host->held && !host_is_whole(host))
		CONCERN("%s", coverage);
	if (host->clock_steps)
		CONCERN("Its clock was set %" PRIu64 " time%s. Runs are chosen by their place in "
			"the log, so none is dropped for its date.",
			host->clock_steps, plural(host->clock_steps));
	if (host->alarms)
		CONCERN("A policy may not have been enforced: %" PRIu64
			" record%s of a gap or of an unconfined container.",
			host->alarms, host->alarms == 1 ? " tells" : "s tell");
	if (!host->held)
		return;
	if (!host->sandboxes)
		CONCERN("It has no sandbox in the period. Check that its clock is right.");
	if ((bundle->since || bundle->until) && !host->closes && end > DAY_NS &&
	    host->last_time < end - DAY_NS)
		CONCERN("Its log ends at %s, before the period does. It was idle or down, its "
			"clock is wrong, or this is an old copy.",
			AT(host->last_time));
}
