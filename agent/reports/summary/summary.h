/*
 * This folder sums up one sandbox's records, for the end of `run`: its denials, grouped, and the
 * paths that it changed. summary.c reads the log, print.c and result.c write text and JSON,
 * remedy.c suggests the rule that would allow a denial, and ports.h guesses the port for a denied
 * lookup.
 */
#pragma once

#include <stdio.h>

#include "base/json.h"
#include "event/actions.h"
#include "log/query/reader.h"

/* Past this many distinct denials or changed paths, the rest are only counted. */
#define SUMMARY_LIMIT 100000

struct denial {
	char *type, *action, *protocol, *rule;
	char *target, *destination;
	char *tool, *ruled_by; /* as in an event, or NULL */
	bool enforced;
	uint64_t count;
	unsigned port; /* for a lookup, the port guessed from a command line; or 0 */
};

static inline enum action denial_action(const struct denial *denial)
{
	return action_named(denial->type, denial->action);
}

struct denials {
	struct denial *items;
	size_t count, capacity;
};

/* What the workload was allowed to do to a path. The call may still have failed. */
enum touch {
	TOUCH_FOUND_FIRST = 1 << 0, /* the first event shows that it already existed */
	TOUCH_MADE_FIRST = 1 << 1,  /* the first event would create it if it did not exist */
	TOUCH_OPENED = 1 << 2,      /* for writing */
	TOUCH_MOVED = 1 << 3,       /* either end of a rename */
	TOUCH_OTHERWISE = 1 << 4, /* in some way but these two, such as by a link or an attribute */
};

struct summary {
	char *name, *policy_digest, *cause;
	struct denials denials;  /* in order of first sight, quiet ones aside */
	struct denials suspects; /* the quiet ones that can make a program fail */
	uint64_t denied, ungrouped, quiet, lost;
	bool enforced, audited; /* whether there are real denials, and would-deny ones */
	bool gap;               /* an unknown number of events is missing */
	char *unenforced;       /* why the policy may not have been enforced throughout, or NULL */
	char *dropped;          /* what retention dropped before we could read it, or NULL */
	json_t *trips;          /* an array of those records, as event_json() gives them */
	uint64_t failed_trials; /* of a probe */
	bool breached;          /* one of those got through */
	uint64_t records;
	bool ended;
	json_t *touched; /* an object whose keys are paths, with enum touch as the values */
	bool changes_cut;
	bool unattributed; /* a denial names no process, and may have been the command's */
};

/* Which records to sum up. */
struct summary_scope {
	const char *state_dir, *sandbox_id;
	uint64_t command_id;       /* only this command's operations, unless it is 0 */
	struct log_position from;  /* before the first of them */
	struct log_position until; /* all zeroes for the sandbox's end record */
	bool skips_changes;        /* leave `touched` empty, which saves most of the work */
};

int summary_read(const struct summary_scope *scope, struct summary *out, struct error *err);
void summary_clear(struct summary *summary);

/*
 * For a caller that reads the sandbox's records itself. `out` gets no `touched`, and lists up to
 * `limit` denials, and then a few more of each action and rule, so that a flood hides no other
 * kind.
 */
struct summary_builder *summary_builder_new(struct summary *out, const char *sandbox_id,
					    size_t limit);
/* Returns the place among the summary's denials where the record was counted, or -1. */
ssize_t summary_builder_add(struct summary_builder *builder, const Bailiff__Event *event);
void summary_builder_free(struct summary_builder *builder);
DEFINE_AUTO(struct summary_builder, summary_builder_free)

/* Shows denials as they reach the log. The scope must outlive it. */
struct summary_watch *summary_watch_new(const struct summary_scope *scope);
/* Prints each denial that is unlike all before it, without blocking. True if more is waiting. */
bool summary_watch_step(struct summary_watch *watch, FILE *out);
void summary_watch_free(struct summary_watch *watch);
DEFINE_AUTO(struct summary_watch, summary_watch_free)

/* The line of a policy that would allow it, or NULL if there is none. The caller frees it. */
char *denial_remedy(const struct denial *denial);
/* Says whose rule or remedy it is, as " in ...", or "" where no tool binds. The caller frees it. */
char *denial_place(const struct denial *denial, bool has_remedy);

/* The target, but with a connection's host name in place of its address. The caller frees it. */
char *event_named_target(const Bailiff__Event *event);
/* These three are safe to print, and for the caller to free. A trip's starts as in "was killed". */
char *summary_describe_trip(const json_t *record);
char *denial_describe_target(const struct denial *denial);
char *denial_describe_remedy(const struct denial *denial);

/* Prints one denial on one line, among the workload's own output. */
void denial_print_live(const struct denial *denial, FILE *out);
/* Prints nothing where nothing was denied or lost. */
void summary_print(const struct summary *summary, FILE *out);
/*
 * Explains a run that failed with only quiet denials. Those that audit.quiet names get a remedy
 * only with `by_rule`, and otherwise just a mention.
 */
void summary_print_quiet(const struct summary *summary, bool by_rule, FILE *out);
json_t *summary_denials_json(const struct summary *summary);

struct summary_ending {
	int status, workload_status; /* -1 if unknown */
	uint64_t wall_ms;
	const Bailiff__Resources *resources; /* NULL if unknown */
};

/* A result file's keys, but for the mode and the files. Either of the last two may be NULL. */
json_t *summary_result_json(const struct summary *summary, const char *sandbox_id,
			    const struct summary_ending *ending,
			    const Bailiff__RecordedLimits *limits);
