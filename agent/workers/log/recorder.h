/*
 * The log worker's memory: the log, and each sandbox whose events go there. orders.c is the
 * worker's main file. Events come in through intake.h, which has decode.h turn them into records
 * and fold.h count repeats. room.h shares the disk out, and ending.h makes a sandbox's numbers add
 * up.
 */
#pragma once

#include <sys/queue.h>

#include "base/map.h"
#include "kernel/ring.h"
#include "log/store/writer.h"
#include "secrets/redact.h"
#include "settings/settings.h"
#include "workers/channel.h"
#include "workers/log/fold.h"

struct tracked {
	struct recorder *recorder;
	char *id, *name;
	uint64_t cgroup, since;
	bool deny_on_loss;
	const struct live_sandbox *live; /* NULL until it starts */
	Bailiff__Event *before;          /* its start record until the last reload, or NULL */
	struct strings secrets;
	struct redactor *redactor; /* the host's, with those secrets */
	struct fold fold;
	uint64_t dropped; /* events that the log had no room for */

	uint64_t log_limit;        /* bytes that its allowed operations may add to the log */
	bool over_limit;           /* they have, and the log has yet to take another */
	int told_full;             /* what the kernel was last told of that, or -1 */
	uint64_t denials_reviewed; /* their size, when the disk was last examined for them */
	bool denials_stopped;      /* they would take the last of the disk */
	uint64_t next_loss_ms;     /* no loss record is written for it before then */

	bool lifted; /* it has left the kernel */
	Bailiff__FinalCounts final;
	uint64_t ending_since_ms;

	TAILQ_ENTRY(tracked) in_order;
	LIST_ENTRY(tracked) in_cgroup;
};

struct recorder {
	const struct settings *settings;
	struct event_ring *ring;
	struct log_writer *log;
	struct redactor *redactor;
	TAILQ_HEAD(, tracked) sandboxes;
	struct map by_cgroup;           /* to a list of its sandboxes, the newest first */
	VEC(Bailiff__Lookup *) lookups; /* that wait for the kernel's earlier events */
	size_t next_lookup;

	bool held;    /* the agent has yet to tell of a sandbox that may have events */
	bool failing; /* the log cannot be written */
	uint64_t boot_time, lost_seen;
	/* Both on the boot clock: what came earlier has left the ring, or the socket of lookups. */
	uint64_t read_until, lookups_until;
	size_t last_batch;          /* how many events the last look at the ring found */
	struct tracked *last_owner; /* of the last event, during a look */
};

/* Adds the sandbox, or updates what is known of it. */
struct tracked *recorder_track(struct recorder *recorder, const Bailiff__Tracking *tracking);
struct tracked *recorder_find(const struct recorder *recorder, const char *id);
/* The sandbox that the cgroup had at that time on the boot clock, if it has started. */
struct tracked *recorder_owner(const struct recorder *recorder, uint64_t cgroup, uint64_t time);
void recorder_forget(struct tracked *sandbox);

/* Appends its pending repeats, as must be done before any other record of the sandbox. */
void recorder_release(struct tracked *sandbox);
int recorder_append_loss(struct tracked *sandbox, enum action action, uint64_t count,
			 const char *why, struct error *err);
/* Appends a loss record if the kernel's count `lost`, with ours, is more than the log says. */
int recorder_report_losses(struct tracked *sandbox, uint64_t lost, struct error *err);

/* log_flush() and log_sync(), where a failure raises an alarm and sets `failing`. */
void recorder_flush(struct recorder *recorder);
void recorder_seal(struct recorder *recorder);
