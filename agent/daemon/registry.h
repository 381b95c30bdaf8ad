/*
 * The agent is the host's one root process. agent.c starts it, and server.c takes commands. This
 * file has its memory of the live sandboxes, which begin.h, attached.h and ending.h change and
 * adopt.h takes over from the last agent. It reads no event and no packet itself: log_worker.h,
 * net_worker.h and export_worker.h give orders to the workers that do, and check their requests.
 */
#pragma once

#include <stdatomic.h>
#include <sys/queue.h>

#include "base/map.h"
#include "bpf/include/trips.h"
#include "daemon/worker_process.h"
#include "kernel/kernel.h"
#include "kernel/names.h"
#include "kernel/skips.h"
#include "log/store/state_access.h"

#define SANDBOX_ID_SIZE 33

enum name_file {
	NAME_FILE_RESOLV_CONF,
	NAME_FILE_HOSTS,
	NAME_FILE_COUNT,
};

/* One of those that an engine has mounted into a container. See name_files.h. */
struct mounted_file {
	char *source; /* its path on the host, or NULL if there is none */
	bool open;    /* the fields below are set */
	bool due;     /* it may have changed */
	int fd;
	int watch; /* of inotify, or -1 */
	dev_t device;
	ino_t inode;
};

void mounted_file_clear(struct mounted_file *file);

struct entry {
	struct registry *registry;
	char id[SANDBOX_ID_SIZE];
	char *name, *path;
	uint64_t cgroup;
	uint64_t since;        /* when this agent attached it, on the boot clock; or 0 */
	Bailiff__Event *start; /* with the latest policy and nothing masked; NULL until it starts */
	Bailiff__Event *listed; /* as the log has it: masked, and without the policy; or NULL */
	struct strings secrets; /* values to mask in its arguments */
	char *resolv_conf;      /* the text that its gate goes by, or NULL */
	char *hosts;            /* likewise, for an attached workload */
	bool follows_host;      /* its resolv.conf is the host's, and it cannot have written that */
	struct mounted_file mounted[NAME_FILE_COUNT];
	Bailiff__Volumes *volumes; /* a container's, or NULL */
	bool deny_on_loss;
	bool attached; /* its cgroup is someone else's to make and remove */
	bool owned;    /* a `run` has a connection open, whose closing ends the sandbox */
	int watch;     /* an inotify watch on an attached cgroup's parent, or 0 */

	bool has_gate; /* this and `network` are guarded by the registry's lock */
	int network;   /* the gate's namespace, or -1 for the agent's own */

	struct gateway *gateway; /* NULL unless one of its policies has needed one */

	bool probing;  /* its `run` has yet to give the results that probes.h waits for */
	bool probed;   /* its `run` was told to probe it */
	bool breached; /* a forbidden call worked in a probe */
	uint32_t failed_trials;
	bool reloaded; /* under this agent */

	bool wired;     /* it has tripwires, or has had */
	uint32_t trips; /* the kernel's bits that trips.h has acted on */
	struct trip *unrecorded_trips[TRIP_BITS];

	Bailiff__Caller *ender; /* of the `kill` or `detach` that ends it, or NULL */
	char *cause;            /* set once it is ending */
	int status;
	uint64_t ending_ms;         /* since when, on the monotonic clock */
	bool owner_done;            /* its `run` will record nothing more */
	bool lifted;                /* it has been removed from the kernel */
	Bailiff__FinalCounts final; /* the kernel's counts at that moment */

	TAILQ_ENTRY(entry) in_order;
	LIST_ENTRY(entry) in_cgroup;
};

struct registry {
	struct kernel *kernel;
	struct name_maps maps;
	struct skips *skips;
	const struct proxy *proxy; /* of the settings */
	bool unsound;              /* the preemption model makes fmod_ret unsafe */
	/* Called when a sandbox ends. `trouble` is NULL, or why its record is not on disk yet. */
	void (*on_end)(void *context, const struct entry *entry, const struct error *trouble);
	void *context;

	/* The main thread takes this to change `by_cgroup`, and other threads to read it. */
	pthread_mutex_t lock;
	TAILQ_HEAD(, entry) entries;
	struct map by_cgroup; /* from cgroup to a list of its sandboxes, newest first */
	struct map probes;    /* of probes.h */
	size_t count, ending;
	int watcher;                /* an inotify descriptor, or -1 */
	int name_watcher;           /* another, for the mounted files */
	bool spare_tables;          /* the kernel may hold tables that no sandbox uses */
	size_t members_table_bytes; /* installed for members since all such tables were freed */

	struct worker_process log, net;
	struct state_access *state_access;
	pthread_mutex_t state_access_lock;
	bool log_paused; /* the log worker is to read no events yet */
	atomic_bool log_failing;
	int home_network;
	int gateway_program; /* or -1 */
};

void registry_init(struct registry *registry);
/* Forgets the entries and leaves their sandboxes running, for the next agent to adopt. */
void registry_clear(struct registry *registry);

/* Finds a sandbox by name or id. */
struct entry *registry_find(const struct registry *registry, const char *key);
/* Finds a cgroup's newest sandbox. An earlier one may still be ending. */
struct entry *registry_find_cgroup(const struct registry *registry, uint64_t cgroup);
/* Adds an entry, which takes ownership of `path`. */
struct entry *registry_add(struct registry *registry, const char *id, const char *name, char *path,
			   uint64_t cgroup);
/* Creates a sandbox. An empty `name` is made up, and with no `cgroup` to attach to, one is made. */
int registry_create(struct registry *registry, const char *name, const char *cgroup,
		    struct entry **out, struct error *err);
void registry_forget(struct entry *entry);

/* Replaces the entry's start record with a copy of `start`. */
void entry_set_policy(struct entry *entry, const Bailiff__SandboxStart *start);
