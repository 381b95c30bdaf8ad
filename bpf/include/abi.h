/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * This folder is what the programs and the agent share, and both compile it. This header has the
 * values of the maps, the arguments of the programs that the agent runs, and the event. sockets.h
 * has the same for sockets and host names. table.h is the format of a compiled policy, and decide.h
 * reads one, in the kernel and in `bailiff why` alike. endpoint.h turns an address into the bytes
 * that a table is asked about.
 *
 * Numbers are in host byte order unless a type says otherwise. Maps outlive a build, and
 * agent/kernel/layout.h says how their keys and values may change.
 */
#pragma once

#include "bpf/include/sockets.h"
#include "bpf/include/table.h"
#include "bpf/include/tools.h"

/* A link to bailiff, for systemd to run before each start of a unit that is to stay confined. */
#define ATTACHER_PATH "/etc/bailiff/attacher"

#define SANDBOX_LIMIT 4096
/* How deep a sandbox's own cgroup may lie. Its descendants may lie at any depth. */
#define CGROUP_LEVEL_LIMIT 16
#define RING_BYTES (4u << 20)
#define ARGS_LIMIT 4096
#define STREAM_COUNT 3
#define OWN_DIR_COUNT 2

/* A standard stream that is a pipe or a memfd, and so has no path to judge. */
struct stream {
	__u64 inode;
	__u32 device; /* in the kernel's encoding */
	__u8 readable, writable;
	__u8 padding[2];
};

/* A container's Kubernetes pod, whose sockets all count as the container's own. Else zeroes. */
struct pod {
	__u64 cgroup;
	struct endpoint addresses[2]; /* its IPv4 and its IPv6 one, with no port */
};

/* A value of the `sandboxes` map, whose key is the cgroup's id. */
struct sandbox {
	__u64 cgroup;
	__u64 table; /* a key of the `tables` map */
	__u64 seed;  /* random, and new with each policy, so that cached answers are its own */
	__u64 capabilities;
	__u64 produced; /* its events, including the lost ones */
	__u64 lost;     /* events that did not get into the ring buffer */
	__u32 weakenings;
	__u32 signal_files;             /* its entries in the `signal_owners` map */
	__u8 audit;                     /* audit mode: only RULING_FIRM denies */
	__u8 audit_reads, audit_writes; /* enum audit_files */
	__u8 deny_on_loss;              /* what cannot be recorded is denied */
	__u32 ipc_objects;              /* its entries in the `ipc_makers` map */
	struct stream streams[STREAM_COUNT];
	__u32 generation;   /* changes with the policy; never 0 */
	__u8 lists_changes; /* for `run --result`: no reload stops the record of writes */
	__u8 filtered;      /* under `run`, it has the filter of process.deny_syscalls */
	__u8 log_full;      /* it has filled its part of the log: allowed events are lost */
	__u8 attests;       /* for `run --attest`: its files are recorded, and see written.h */
	__u64 since; /* CLOCK_BOOTTIME of an attach; 0 for `run`, whose sandbox no runtime enters */
	/*
	 * How many of its bytes wait in the ring buffer, counted only while that is crowded.
	 * `earlier` counts those before the ring's position `mark`, and `later` those from there to
	 * `end`. A count is dropped once the reader has passed its position.
	 */
	struct {
		__u64 mark, end;
		__u32 earlier, later;
	} ring_usage;
	struct pod pod;
	__u32 first_pid; /* under `run`, the number that `run` knows its process 1 by */
	__u32 network;   /* under `run`, the inode of the namespace in which it has its own ports */
	__u16 tools;    /* a bit for each of its entries in the `tools` map; none is ever cleared */
	__u8 tool_side; /* see struct tool_key */
	__u8 padding3[5];
	/* See trips.h. */
	__u64 probed_at; /* CLOCK_BOOTTIME, when the process `prober` was known to be a probe's */
	__u32 prober;
	__u32 trips;
	__u32 alarm;  /* under `run`, the id of the ring buffer that its first process watches */
	__u8 wired;   /* one of its policies has, or had, a `then` or an `on_deny` */
	__u8 on_deny; /* enum then */
	__u8 padding4[2];
};

_Static_assert(sizeof(struct sandbox) == 240, "sandboxes are shared with the kernel");

/*
 * How often the kernel skipped an attached program, because another task was preempted inside it.
 */
struct skip_counts {
	__u64 judging;
	__u64 observing; /* of programs that only record */
};

/* The one value of the `host` map. */
struct host {
	/* Events lost by all sandboxes, so that each one's count need be read only when this
	 * changes. */
	__u64 lost;
	__u64 spills;
	/* set once any cgroup has been attached, since its sockets may have no tag */
	__u64 attached;
	__u64 sweeping; /* the file whose entry in `signal_owners` may be about to go, or 0 */
	struct skip_counts skips; /* those that the log has a record of */
	struct {
		__u64 dentry, inode;
	} own_dirs[OWN_DIR_COUNT];
};

/* The longest path that the cache of allowed opens takes: in names and mounts, and words a name. */
#define CACHED_PATH_STEPS 24
#define CACHED_NAME_WORDS 16
/* An operation whose paths have more bytes than this is recorded every time. */
#define FINGERPRINT_BYTES 8192

/* The multipliers of a word's two halves, in each of a path's two sums. */
struct word_key {
	__u64 low[2], high[2];
};

/* Random for each load of the programs. bpf/core/path_cache.h has the argument for the hashes. */
struct hash_keys {
	struct word_key path[1 + CACHED_PATH_STEPS][CACHED_NAME_WORDS];
	__u64 fingerprint[FINGERPRINT_BYTES];
	__u64 trail; /* odd */
};

/* Set before the programs are loaded, so that the verifier drops what does not apply. */
#define SETUP_SECTION ".rodata.setup"
struct setup {
	__u8 tracing; /* the hooks are attached with fmod_ret, and cannot sleep */
	__u8 padding[7];
	struct hash_keys keys;
};

/*
 * The argument of the program `prehash`. Run that with `begun` 0, then hash the file, and run it
 * again with the digest and with the `begun` that the first run set.
 */
struct prehash_request {
	__u64 begun;
	__u8 sha256[DIGEST_SIZE];
	__s32 fd;
	__u32 padding;
};

enum prehash_result {
	PREHASH_DONE,
	PREHASH_HASH_IT,
	PREHASH_CHANGING,
	PREHASH_NOT_LOCAL,
};

/* A file as it was when a sandbox first opened it to write. Times are seconds << 30 | nanoseconds.
 */
struct first_write {
	__u64 cgroup;
	__u32 generation;
	__u32 shared; /* another had it open for writing already */
	__u64 size;   /* of the contents that the open kept */
	__u64 changed, modified;
};

/* The argument of the program `find_writer`, which fills in `first`, or leaves it zero. */
struct writer_call {
	__s32 fd;
	__u32 padding;
	struct first_write first;
};

/* The argument of the program `mark_own_dirs`. */
struct own_dirs {
	__s32 fds[OWN_DIR_COUNT];
};

/* The argument of the program `add_losses`. */
struct losses {
	__u64 cgroup, count;
};

/* What a record is about. agent/event/actions.c has the spellings. */
enum action {
	ACTION_READ,
	ACTION_LIST,
	ACTION_WRITE,
	ACTION_CREATE,
	ACTION_REMOVE,
	ACTION_RENAME,
	ACTION_LINK,
	ACTION_TRUNCATE,
	ACTION_CHMOD,
	ACTION_CHOWN,
	ACTION_TIMES,
	ACTION_XATTR,
	ACTION_FLAGS,
	ACTION_WATCH,
	ACTION_EXEC,
	ACTION_MAP,
	ACTION_CONNECT,
	ACTION_SEND,
	ACTION_ACCEPT,
	ACTION_BIND,
	ACTION_SOCKET,     /* numbers: family, type, protocol */
	ACTION_SIGNAL,     /* numbers: pid, signal */
	ACTION_PTRACE,     /* numbers: pid */
	ACTION_SCHEDULE,   /* numbers: pid */
	ACTION_LIMIT,      /* numbers: pid */
	ACTION_CAPABILITY, /* numbers: the capability */
	ACTION_INJECT,     /* numbers: the ioctl */
	ACTION_CGROUP,
	ACTION_WEAKENING, /* numbers: enum weakening */
	ACTION_IPC,       /* numbers: the System V object's id */
	ACTION_SYSCALL,   /* numbers: the call, and whether it is a 32-bit one */
	/* A new one goes here, so that events which an earlier build left keep their numbers. */
	ACTION_KERNEL_COUNT,
	/* The programs report none of the rest. */
	ACTION_RESOLVE = ACTION_KERNEL_COUNT,
	ACTION_REQUEST,
	ACTION_SANDBOX_START,
	ACTION_SANDBOX_RELOAD,
	ACTION_SANDBOX_TOOL,
	ACTION_SANDBOX_TRIP,
	ACTION_SANDBOX_FILES,
	ACTION_SANDBOX_END,
	ACTION_PROBE_START,
	ACTION_PROBE_EVENT,
	ACTION_PROBE_RESULT,
	ACTION_PROBE_END,
	ACTION_PROBE_SUMMARY,
	ACTION_LOSS_LOST,
	ACTION_LOSS_UNKNOWN,
	ACTION_LOSS_GAP,
	ACTION_LOSS_EXPORT,
	ACTION_AGENT_START,
	ACTION_AGENT_STOP,
	ACTION_AGENT_GAP,
	ACTION_AGENT_ALARM,
	ACTION_AGENT_RESUME,
	ACTION_AGENT_RECOVER,
	ACTION_AGENT_RENEW,
	ACTION_AGENT_RETENTION,
	ACTION_AGENT_UNCONFINED,
	ACTION_AGENT_PROBE_FAILED,
	ACTION_AGENT_APPLY,
	ACTION_AGENT_APPROVE,
	ACTION_AGENT_WITHDRAW,
	ACTION_AGENT_ACCEPT,
	ACTION_WORKER_DIED,
	ACTION_EXPORT_FAILED,
	ACTION_EXPORT_MISSED,
	ACTION_EXPORT_REFUSED,
	ACTION_EXPORT_PENDING,
	ACTION_SIGN,
	ACTION_COUNT, /* also stands for one that this build does not know */
};

enum verdict {
	VERDICT_ALLOWED = 1,
	VERDICT_DENIED,
	VERDICT_WOULD_DENY,
};

/* The strings that may follow an event. None ends in NUL, but NULs separate the arguments. */
enum part {
	PART_TARGET,
	PART_SECOND, /* a destination, a script, a script's first line, or a name's key */
	PART_ARGS,
	PART_EXE,
	PART_COUNT,
};

#define EVENT_QUIET 0x01
#define EVENT_ENDPOINT 0x02 /* `peer` is the target */
#define EVENT_ARGS_CUT 0x04
#define EVENT_IS_SCRIPT 0x08 /* PART_SECOND is the target's first line */
#define EVENT_DIGEST 0x10
#define EVENT_DIGEST_UNSURE 0x20
#define EVENT_REFUSED_FIRST 0x40 /* the kernel refused it before any hook ran */
#define EVENT_SITE 0x80          /* it judges the site that a connection's first bytes ask for */
#define EVENT_TOOLS 0x1000       /* a struct event_tools follows the parts */
#define EVENT_COMMAND 0x2000     /* its last 8 bytes, after the parts, are a command's id */
#define EVENT_MADE 0x4000        /* a rule with `unless: made` left the target out */
#define EVENT_DIRECTORY 0x8000   /* the target was judged as one */

/*
 * Raise it when an event that an earlier build left in the ring buffer would be misread. An upgrade
 * then records those events as lost. An action, flag or rule added at the end needs no change.
 */
#define EVENT_FORMAT 1

struct raw_event {
	__u64 time; /* CLOCK_BOOTTIME */
	__u64 cgroup;
	__u64 table;          /* the table in which `rule` is numbered */
	__u32 pid, ppid, uid; /* pid is 0 where no process of the sandbox was running */
	__u32 numbers[3];
	__u16 rule;
	__u8 action;
	__u8 verdict;
	__u32 flags;
	struct {
		__u16 offset, size; /* from the end of this structure */
	} parts[PART_COUNT];
	struct endpoint peer, local;
	__u8 digest[DIGEST_SIZE];
};

_Static_assert(sizeof(struct raw_event) == 144, "events are shared with the kernel");
