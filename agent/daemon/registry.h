/* The host's sandboxes, from cgroup to end record, and their events on the way to the log. */
#pragma once

#include <sys/queue.h>

#include "workers/log/fold.h"
#include "secrets/redact.h"
#include "log/store/writer.h"
#include "control.pb-c.h"
#include "workers/net/gate.h"
#include "kernel/kernel.h"
#include "daemon/coverage.h"
#include "daemon/withheld.h"

#define SANDBOX_ID_SIZE 33

struct entry {
	struct registry *registry;
	char id[SANDBOX_ID_SIZE];
	char *name, *path;
	uint64_t cgroup;
	uint64_t since;                  /* on the boot clock, if this agent attached it */
	const struct live_sandbox *live; /* NULL until it starts */
	struct gate *gate;               /* or NULL */
	Bailiff__Event *before;          /* its start record until the last reload, or NULL */
	bool attached;                   /* its cgroup is someone else's to make and remove */
	bool owned;                      /* by a connection */
	uint64_t dropped;                /* events that the log had no room for */
	uint64_t log_limit;              /* bytes that its allowed operations may add to the log */
	uint64_t denials_reviewed;       /* the size of its denials at the last look at the disk */
	uint64_t next_loss_ms;           /* no loss record is written for it before then */
	bool over_limit;                 /* its allowed operations have reached `log_limit` */
	bool denials_stopped;            /* they would take the last of the disk */
	struct fold fold;
	struct withheld withheld;
	int watch; /* on the parent of an attached cgroup, or 0 */

	char *cause; /* set once it is ending */
	int status;
	bool lifted;          /* it has left the kernel, whatever its cgroup holds */
	struct sandbox final; /* as it was then; all zeroes if it was not there */
	uint64_t lifted_at;   /* on the boot clock */
	uint64_t empty_since_ms;

	TAILQ_ENTRY(entry) in_order;
	LIST_ENTRY(entry) in_bucket;
};

struct registry {
	struct kernel *kernel;
	struct log_writer *log;
	struct redactor *redactor;
	struct gates gates;
	struct coverage coverage;
	/* Called as an entry goes, with NULL or with why its record is not yet on disk. */
	void (*on_end)(void *context, const struct entry *entry, const struct error *trouble);
	void *context;

	TAILQ_HEAD(, entry) entries;
	LIST_HEAD(, entry) buckets[SANDBOX_LIMIT];
	size_t count, ending;
	size_t peak; /* of `count`, since memory was last given back */
	uint64_t boot_time, lost_seen;
	uint64_t read_until; /* on the boot clock: earlier events have left the kernel's buffer */
	size_t last_batch;   /* how many the last look at it found */
	struct entry *last_owner;   /* of the last event, during a look */
	int watcher;                /* an inotify descriptor, or -1 */
	uint64_t sandbox_log_limit; /* from the settings; 0 for a share of the free space */
	bool log_failing;
	bool spare_tables; /* the kernel may hold some that no sandbox uses */
};

void registry_init(struct registry *registry);
/* Forgets the entries and leaves their sandboxes running, for the next agent to adopt. */
void registry_clear(struct registry *registry);
/* Takes over what the log and the kernel say is live, and clears away what is not. */
void registry_adopt(struct registry *registry);

/* By name or id. */
struct entry *registry_find(const struct registry *registry, const char *key);
struct entry *registry_find_cgroup(const struct registry *registry, uint64_t cgroup);
/* Takes `path`. */
struct entry *registry_add(struct registry *registry, const char *id, const char *name, char *path,
			   uint64_t cgroup);
/* An empty `name` gets one made up. Without a `cgroup` to attach to, one is made. */
int registry_create(struct registry *registry, const char *name, const char *cgroup,
		    struct entry **out, struct error *err);
int registry_open_gate(struct entry *entry, pid_t pid, struct error *err);
int registry_start(struct registry *registry, struct entry *entry, Bailiff__StartRequest *request,
		   struct log_position *position, struct error *err);
/* Kills what is left of it. registry_step() sees to the rest. The first cause given stands. */
void registry_end(struct registry *registry, struct entry *entry, const char *cause, int status);
/* Ends it and kills nothing. */
void registry_lift(struct registry *registry, struct entry *entry, const char *cause);
/* Ends it if its cgroup has gone, or the `run` that it belongs to. */
void registry_notice_end(struct registry *registry, struct entry *entry);

/* `action` is "start" or "reload". */
int registry_append_policy(struct registry *registry, struct entry *entry, const char *action,
			   const Bailiff__SandboxStart *start, struct error *err);
int registry_append_loss(struct registry *registry, struct entry *entry, const char *action,
			 uint64_t count, const char *why, struct error *err);

/* An event_handler for kernel_open(). */
void registry_on_event(void *context, const struct raw_event *event, size_t size);
/* Moves a batch of events to the log, but for repeats, which wait for registry_tick(). */
void registry_read(struct registry *registry);
/* Whether events come so fast that the next batch should not wait. */
bool registry_is_flooded(const struct registry *registry);
/* Moves every event so far to the log, repeats included. */
void registry_collect(struct registry *registry);
/* Signs what the log has taken. A failure raises an alarm, and sets `log_failing`. */
void registry_seal(struct registry *registry);
/* Call it often while `ending` is not 0. */
void registry_step(struct registry *registry);
/* Call it about once a second. */
void registry_tick(struct registry *registry);
/* Likewise. */
void registry_retain(struct registry *registry, struct retention limits);
