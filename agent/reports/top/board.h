/* What `top` shows: sandboxes, their rates and their denials, kept up to date from the log. */
#pragma once

#include "log/query/cursor.h"
#include "log/query/host_status.h"

#define HISTORY_SECONDS 60
#define HOT_LIMIT 32
#define FEED_LIMIT 128

/* Operations in each of the last seconds. */
struct history {
	uint64_t newest; /* in seconds since 1970 */
	uint32_t counts[HISTORY_SECONDS];
};

struct row;

/* Its strings are escaped. */
struct refusal {
	char *action, *target, *rule;
	uint64_t count;
	/* In a row's list: `count` plus that of the entry whose place it took. */
	uint64_t weight;
	/* In the feed. */
	struct row *row;
	uint64_t time;
	bool enforced;
};

struct row {
	char *id, *name, *policy, *mode, *cgroup;
	char *labels;            /* a line each */
	uint64_t started, ended; /* `ended` is 0 while it lives */
	Bailiff__Totals totals;
	struct history allowed, denied; /* expected denials aside */
	VEC(struct refusal) hot;        /* its most denied targets, most first */
	uint64_t cpu_us, sampled_ms;
	int64_t cpu_percent, memory; /* -1 where unknown */
	uint64_t seen;               /* the last refresh at which it was live */
	unsigned in_feed;
};

struct outlet {
	char *name;
	struct cursor cursor;
};

struct board {
	struct pulse pulse;
	VEC(struct row *) rows;
	struct history allowed, denied;
	struct refusal feed[FEED_LIMIT]; /* a ring */
	uint64_t fed, refreshes, now;
	/* From the last sample. */
	pid_t agent;
	VEC(struct outlet) outlets;
	uint64_t disk_available, disk_size;
};

void board_init(struct board *board, const char *state_dir);
void board_clear(struct board *board);
/* Reads on in the log. Returns false if it stopped early, so that a flood cannot freeze the screen.
 */
bool board_refresh(struct board *board);
/* Looks at what the log does not tell: cgroups, the agent, the exporters' cursors and the disk. */
void board_sample(struct board *board);

/* Whether it is live, or ended within the last minute. */
bool row_is_current(const struct board *board, const struct row *row);
/* Those that count against it. */
uint64_t row_denials(const struct row *row);
/* The sum over `seconds`, the last of them `back` seconds before `now`. */
uint64_t history_sum(const struct history *history, uint64_t now, unsigned back, unsigned seconds);
/* For each second, over the last few. */
double history_rate(const struct history *history, uint64_t now);
