/*
 * This folder implements `top`. The board, in this header, is its data: sandboxes, their rates and
 * their denials. board.c updates it from the log, and sample.c from cgroups and the disk. view.h
 * sorts and filters the rows, draw.c lays them out on a page (page.h), and screen.c shows that with
 * ncurses.
 */
#pragma once

#include "log/query/host_status.h"
#include "log/query/outlets.h"

#define HISTORY_SECONDS 60
#define HOT_LIMIT 32
#define FEED_LIMIT 128

/* Operations in each of the last seconds. */
struct history {
	uint64_t newest; /* in seconds since 1970 */
	uint32_t counts[HISTORY_SECONDS];
};

struct row;

/* A denial, with its strings escaped for display. */
struct refusal {
	char *action, *target, *rule;
	char *tool; /* those that bind its process, or "" */
	uint64_t count;
	/* For a row's `hot` list: `count` plus the weight of the entry that this one evicted. */
	uint64_t weight;
	/* These three are for the feed of latest denials. */
	struct row *row;
	uint64_t time;
	bool enforced;
};

struct row {
	char *id, *name, *policy, *mode, *cgroup;
	char *labels;            /* a line each */
	uint64_t started, ended; /* `ended` is 0 while it lives */
	Bailiff__Totals totals;
	struct request_totals requests; /* as far back as the log was read */
	struct history allowed, denied; /* without quiet denials */
	VEC(struct refusal) hot;        /* its most denied targets, most first */
	uint64_t cpu_us, sampled_ms;
	int64_t cpu_percent, memory; /* -1 where unknown */
	uint64_t seen;               /* the last refresh at which it was live */
	unsigned in_feed;
};

struct board {
	struct host_status host_status;
	VEC(struct row *) rows;
	struct history allowed, denied;
	struct refusal feed[FEED_LIMIT]; /* a ring */
	uint64_t fed, refreshes, now;
	/* These come from the last board_sample(). */
	pid_t agent;
	struct outlets outlets;
	uint64_t disk_available, disk_size;
};

void board_init(struct board *board, const char *state_dir);
void board_clear(struct board *board);
/* Reads on in the log. Returns false if it stopped early, so that a flood cannot freeze the screen.
 */
bool board_refresh(struct board *board);
/* Looks at what the log does not tell: cgroups, the agent, the exporters' cursors and the disk. */
void board_sample(struct board *board);

/* Whether the row's sandbox is live, or ended within the last minute. */
bool row_is_current(const struct board *board, const struct row *row);
/* Counts a sandbox's denials, real or would-be, without the quiet ones. */
uint64_t row_denials(const struct row *row);
/* The sum over `seconds`, the last of them `back` seconds before `now`. */
uint64_t history_sum(const struct history *history, uint64_t now, unsigned back, unsigned seconds);
/* Returns operations per second, averaged over the last few seconds. */
double history_rate(const struct history *history, uint64_t now);
