/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * A compiled policy: one array of cells, in host byte order, holding automata over bytes.
 *
 * Cell 0 is the root. A state is the index of its head cell; its move on byte B is the cell at
 * state + 1 + B if that cell's owner is the state, and otherwise the head's fallback (but see
 * SLASH_MARK). Rows interleave, so a table costs two or three cells a state. A head names the
 * state's outcome: a run of rulings, stored past the last cell that any row can reach.
 *
 * Patterns for any depth apply beneath every other rule. So that their states need not be copied
 * for each rule, a path that only they can still match is handed over, by a marked move, to states
 * that all rules share. That happens at most once. The state that the path left is its base, and
 * its ruling is the stronger of the base's and the last state's: by rank, and then by rule number.
 */
#pragma once

#include <linux/types.h>

/*
 * Tables outlive a build. Raise this for any change that one build could misread in another's
 * table: an upgrade then compiles each live sandbox's saved rules again. The first release saved
 * none, so its sandboxes can be taken over only while its tables are valid as they are. If they
 * still are, list the old pin as renamed in agent/kernel/layout.c.
 */
#define TABLE_FORMAT 1

#define PATH_LIMIT 4095
#define TABLE_CELL_LIMIT (4u << 20)
#define DIGEST_SIZE 32

/* Set in a head's first word, which therefore never equals a state. */
#define HEAD_MARK 0x80000000u
/* Set beside the state in a move or a fallback that hands over. */
#define HANDOVER_MARK 0x40000000u
/* Set in a fallback whose own move on "/" serves this state too, which saves most states a cell. */
#define SLASH_MARK 0x20000000u

/* The offsets of the rulings in a path's outcome. */
enum access {
	ACCESS_READ,
	ACCESS_LIST,
	ACCESS_WRITE,
	ACCESS_EXEC,
	ACCESS_MAP,
	/*
	 * Meaningful for directories. `detail` is equal for two of them exactly when every name
	 * beneath is alike in being readable, listable, writable and under an exec.deny rule.
	 * RULING_FIRM says that one of bailiff's own directories lies beneath.
	 */
	ACCESS_MOVE,
	/* The rule with `unless: made` that covers the path, if any. The others leave it out. */
	ACCESS_UNLESS,
	ACCESS_COUNT,
};

/* Beside an access: the ruling for a file that the sandbox made itself. */
#define AS_MADE 0x100

#define RULING_ALLOW 0x1
#define RULING_QUIET 0x2       /* an expected denial */
#define RULING_FIRM 0x4        /* denied in audit mode too */
#define RULING_UNLESS_MADE 0x8 /* denied, but AS_MADE may have another answer */
/* Only in a cell: the path, or a name in this directory, has a rule under ACCESS_UNLESS. */
#define RULING_NOTED 0x10
#define RULING_READABLE 0x20 /* only under ACCESS_UNLESS: the rule takes just writing away */
/* In a cell, the flags have the rule's rank above them, and RULING_QUIET whatever the verdict. */
#define RULING_RANK_SHIFT 8

/* Rule numbers. A policy's own rules count up from RULE_FIRST. */
enum reason {
	RULE_DEFAULT,
	RULE_OWN_STATE,
	RULE_PATH_TOO_LONG,
	RULE_PATH_UNREACHABLE,
	RULE_CANNOT_JUDGE,
	RULE_PROTECTED_BENEATH,
	RULE_MEMFD,
	RULE_OWN_STREAM,
	RULE_STREAM_ACCESS,
	RULE_OWN_TERMINAL,
	RULE_FOREIGN_TERMINAL,
	RULE_FOREIGN_PROCESS,
	RULE_CGROUP,
	RULE_DEVICE,
	RULE_DIGEST_MISMATCH,
	RULE_DIGEST_UNKNOWN,
	RULE_OWN_SOCKET,
	RULE_NO_LISTENER,
	RULE_PROTOCOL,
	RULE_SOURCE_ROUTE,
	RULE_SHARED_PORT,
	RULE_WEAKENING,
	RULE_CAPABILITY,
	RULE_CASE_INSENSITIVE,
	RULE_SET_ID,
	RULE_BUILT_IN_COUNT,
	RULE_FIRST = 64,
};

struct ruling {
	__u16 rule;
	__u16 flags;
	/* For ACCESS_EXEC and ACCESS_MAP: the first of four cells that hold a pinned SHA-256, or 0.
	 */
	__u32 detail;
};

union cell {
	struct {
		__u32 paths;   /* start state for paths; a directory's ends in "/" */
		__u32 sockets; /* start state for socket keys, whose outcome is a single ruling */
	} root;
	struct {
		__u32 outcome; /* with HEAD_MARK */
		__u32 fallback;
	} head;
	struct {
		__u32 owner; /* 0 in an unused cell */
		__u32 next;
	} move;
	struct ruling ruling;
	__u64 bits;
};

_Static_assert(sizeof(union cell) == 8, "cells are shared with the kernel");

/* The first byte of a socket key, and what follows it. */
enum key_kind {
	KEY_IPV4 = 1,      /* protocol number, 4 address bytes, port in network order */
	KEY_IPV6,          /* the same with 16; never an IPv4-mapped address */
	KEY_LISTEN,        /* protocol number, port in network order */
	KEY_UNIX_PATH,     /* the socket's path */
	KEY_UNIX_ABSTRACT, /* the name, without its leading NUL */
	KEY_NAME,          /* a host name backwards, an enum name_end, protocol number, port */
	/* A path where a write was denied. Among the others, its rules would double their states.
	 */
	KEY_QUIET_WRITE,
};

enum name_end {
	NAME_END,
	NAME_END_LOCAL, /* /etc/hosts gives it a local address, which no wildcard opens */
};

/* ICMP and ICMPv6 both have protocol number 1 in a key, and port 0. */
enum key_protocol {
	KEY_ICMP = 1,
	KEY_TCP = 6,
	KEY_UDP = 17,
};

/* What `process.allow` can name. */
enum weakening {
	WEAK_USER_NAMESPACES = 1 << 0,
	WEAK_NAMESPACES = 1 << 1,
	WEAK_MOUNT = 1 << 2,
	WEAK_CHROOT = 1 << 3,
	WEAK_MEMFD_EXEC = 1 << 4,
	WEAK_BPF = 1 << 5,
	WEAK_PERF = 1 << 6,
	WEAK_MODULES = 1 << 7,
	WEAK_DEVICES = 1 << 8,
	WEAK_KEYRINGS = 1 << 9,
	WEAK_CASE_INSENSITIVE = 1 << 10,
	WEAK_SET_ID = 1 << 11,
};

enum audit_files {
	AUDIT_FIRST,
	AUDIT_ALL,
	AUDIT_NONE,
};
