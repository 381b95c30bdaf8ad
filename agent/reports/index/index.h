/*
 * This folder keeps an index of the runs in one or more logs, in SQLite, for `ps --all` and the
 * console. The index holds nothing that the logs do not, so it is thrown away whenever it is in
 * doubt.
 *
 * place.c chooses its file, database.h wraps SQLite, and tables.c has the schema. To update it,
 * source.h reads on in a log and notices if what was read has changed, intake.h turns records into
 * rows, traits.h says what a record shows about its run, and cohorts.h keeps track of which run was
 * the first to show it. To answer, search.h turns parameters into SQL for runs.c, groups.c and
 * news.c, which ranks by oddness.h. docs/console-api.md describes the parameters and the answers.
 */
#pragma once

#include <sys/types.h>

#include "base/json.h"
#include "log/files.h"

/* Each thread needs its own. */
struct run_index;

/*
 * Makes a folder that only this user can enter, and gives the path for the index of these logs. To
 * make one for another user, call it as root.
 */
int run_index_place(const struct strings *state_dirs, uid_t uid, gid_t gid, char **path,
		    struct error *err);
/* Touches no file yet. If `path` is NULL, the index has no name and goes with the handle. */
struct run_index *run_index_new(const struct strings *state_dirs, const char *path);
void run_index_free(struct run_index *index);
DEFINE_AUTO(struct run_index, run_index_free)

/*
 * Reads on for about a tenth of a second. Returns 1 if there is more to do, 0 if the index is up to
 * date, or -1. A damaged or unreadable log is no error: each answer lists it under "problems".
 */
int run_index_update(struct run_index *index, struct error *err);
/* How far this handle's updates have come, from 0 to 100. */
int run_index_percent(const struct run_index *index);

/*
 * Each of `params` is KEY=VALUE. The error's code is EINVAL for a wrong one, and EAGAIN until
 * run_index_update() has built the index, or built it again.
 */
int run_index_runs(struct run_index *index, const struct strings *params, json_t **out,
		   struct error *err);
int run_index_groups(struct run_index *index, const struct strings *params, json_t **out,
		     struct error *err);
int run_index_news(struct run_index *index, const struct strings *params, json_t **out,
		   struct error *err);
/* The live runs, the latest to end, and a chart of the hour up to `now`. */
int run_index_now(struct run_index *index, uint64_t now, json_t **out, struct error *err);

struct run_visitor {
	void (*visit)(json_t *run, void *context);
	void *context;
};

/*
 * As run_index_runs(), but with no ceiling on the limit. It visits each run in place of listing it,
 * and in the opposite order.
 */
int run_index_visit(struct run_index *index, const struct strings *params,
		    struct run_visitor visitor, json_t **out, struct error *err);
/* Checks a parameter of run_index_runs(). The error does not name the key. */
int run_index_check(const char *key, const char *value, struct error *err);

struct run_place {
	size_t log;                /* in `state_dirs` */
	struct log_position first; /* where to start reading */
	uint64_t last_segment;     /* 0 while the run is live */
};

/* `host` may be NULL. The error's code is ESRCH if there is no such run. */
int run_index_locate(struct run_index *index, const char *host, const char *sandbox_id,
		     struct run_place *out, struct error *err);
