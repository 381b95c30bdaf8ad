/*
 * This folder defines a policy and the syntax of its values. This header has the policy as loaded:
 * parents merged, variables filled in, symlinks resolved. pattern.h, address.h, names.h and units.h
 * parse its paths, addresses, host names and quantities, and hazards.h lists dangerous places.
 * requests.h parses and matches its request rules, and trips.h has its tripwires.
 *
 * In the folders below, load/ reads YAML into a policy, survey/ adds the rules that depend on the
 * host's files, compile/ turns it into the kernel's table, and lint/ finds mistakes in it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"
#include "bpf/include/table.h"

#define POLICY_SIZE_LIMIT (4u << 20)
#define POLICY_RULE_LIMIT 20000
#define POLICY_DEPTH_LIMIT 16
/* Paths and addresses in all, since one rule may list many. */
#define POLICY_TARGET_LIMIT 100000

/* $HOME and $TMPDIR, which `run` makes private to the workload. */
#define PRIVATE_HOME "/run/bailiff-home"
#define PRIVATE_TMPDIR "/tmp"
/* Stands for a directory in the origins of shipped policies. */
#define SHIPPED_DIR "<shipped>"

enum rule_kind {
	FILES_READ,
	FILES_LIST,
	FILES_WRITE,
	FILES_READ_ONLY,
	FILES_DENY,
	FILES_EXEMPT,
	EXEC_ALLOW,
	EXEC_LIBRARIES,
	EXEC_DENY,
	NETWORK_ALLOW,
	NETWORK_REQUESTS,
	NETWORK_DENY,
	NETWORK_LISTEN,
	NETWORK_UNIX,
	AUDIT_QUIET,
	TOOL_PROGRAMS, /* in a tool's policy: the programs that start the tool */
	RULE_KIND_COUNT,
};

/* Where a value was written. The policy owns `file`. */
struct origin {
	const char *file;
	unsigned line, column;
};

/* Whether the loader added a rule because of what it found on the host (survey/defaults.h). */
enum added {
	ADDED_NOT,
	ADDED_DEFAULT, /* files.exempt lifts it */
	ADDED_FIRM,
};

struct rule {
	enum rule_kind kind;
	struct origin origin;
	/* How events name the rule, such as "files.write: $WORKDIR". Valid UTF-8. */
	char *text;
	char *because; /* or NULL */
	/* For the template: its exceptions as written, and its targets if `text` is cut; or NULL.
	 */
	char *written;
	/*
	 * The rule covers what any of `targets` covers and none of `excepts` does. Each is a path
	 * pattern (pattern.h), an address (address.h) or a request (requests.h), by kind, with
	 * variables filled in as escaped text. There are several targets where symlinks were
	 * resolved.
	 */
	struct strings targets, excepts;
	/* `only: files`: covers just what matches and is no directory, and nothing beneath. */
	bool only_files;
	bool only_writes; /* `only: writes`, of audit.quiet and files.exempt */
	/* `unless: made`: the rule does not cover files that the sandbox created. */
	bool unless_made;
	enum then then; /* what any operation that it covers does to the sandbox */
	enum added added;
	bool has_digest;
	uint8_t sha256[DIGEST_SIZE];
};

/*
 * An entry of process.allow, process.capabilities or env.keep. The first sets one bit in
 * `weakening`, the second one in `capability`, and the third neither.
 */
struct allowance {
	uint32_t weakening;
	uint64_t capability;
	struct origin origin;
	char *name, *because;
};

/* Where a credential is read. At most one is set. A policy never holds what is there. */
struct secret_source {
	char *env;  /* a variable of the command that starts the sandbox */
	char *file; /* an absolute path on the host */
};

struct secret {
	char *name; /* the workload's variable, which gets a stand-in */
	struct secret_source from;
	struct strings to; /* HOST[:PORT], by name */
	struct origin origin;
	char *because; /* or NULL */
};

/* An HTTP proxy. Its credentials are USER:PASSWORD, from one of `from` and `password`, or none. */
struct proxy {
	char *host; /* a name, or an address with no brackets; NULL if there is no proxy */
	uint16_t port;
	struct secret_source from;
	char *password; /* decoded from the URL; it is never recorded, nor sent with the rules */
	bool declined;  /* `proxy: none`, which turns the agent's setting off too */
	bool written;   /* the password is in the text of `origin.file` */
	struct origin origin;
};

/* Zero means unset. `run` has defaults for memory, tmp and pids, which QUANTITY_NONE lifts. */
struct limits {
	uint64_t memory_bytes, tmp_bytes, pids, cpu_thousandths, timeout_ms, disk_bytes;
};

/* Whether the workload writes its working directory, or a layer over it. */
enum workspace_kind {
	WORKSPACE_UNSET, /* as direct */
	WORKSPACE_DIRECT,
	WORKSPACE_KEEP,
	WORKSPACE_DISCARD,
};

/* A further policy, for the processes that certain programs start (tools.h). */
struct policy_tool {
	char *name;
	bool any_program; /* "*"; otherwise the policy's TOOL_PROGRAMS rules name them */
	/* Only its rules, allowances, secrets (with no source) and tools count. */
	struct policy *policy;
	struct origin origin;
	char *because; /* or NULL */
};

struct policy {
	char *name;
	char *root; /* where its symlinks were resolved */
	enum audit_files audit_files;
	enum then on_deny;
	bool audit_mode; /* mode: audit */
	bool deny_on_loss;
	bool of_tool;                 /* it was loaded as a tool's policy */
	bool for_member;              /* of a sandbox without sudo, which has lower ceilings */
	bool either_case;             /* deny and read_only rules ignore case */
	VEC(struct rule) rules;       /* rules.items[i] has the number RULE_FIRST + i */
	struct strings vars;          /* NAME=VALUE, as used */
	struct strings own_dirs;      /* bailiff's own directories, resolved: no rule opens them */
	struct strings visible_paths; /* host paths that show through the private directories */
	bool starts_in_private_dir;

	VEC(struct secret) secrets;
	struct strings trust; /* files of further authorities, for the gateway's own connections */
	struct proxy proxy;

	uint64_t capabilities;            /* a bit for each CAP_* */
	uint32_t weakenings;              /* enum weakening */
	VEC(struct allowance) allowances; /* the entries that set those bits */
	struct strings deny_syscalls;
	struct strings given_vars;    /* the names of the `vars` that came from --var */
	struct strings unstored_vars; /* the names of the `vars` that only env.set uses */
	struct strings env_keep;      /* names, with * as a wildcard */
	struct strings env_set;       /* NAME=VALUE */
	/* The entries that `env_keep` came from. */
	VEC(struct allowance) env_allowances;
	struct strings home_copy; /* absolute and clean paths, sorted */
	struct limits limits;
	uint32_t
		variable_limits; /* a bit for each of limit_keys that was written with a variable */
	enum workspace_kind workspace;

	VEC(struct policy_tool) tools;

	struct strings files; /* every file that was read, its tools' too, for origins */
	struct strings named; /* the files that the request named directly */
	/*
	 * Each starts "FILE:LINE:COLUMN: ". A warning is about a rule that is wider than it looks.
	 */
	struct strings warnings, notes;
};

void policy_free(struct policy *policy);
DEFINE_AUTO(struct policy, policy_free)
void rule_clear(struct rule *rule);
void secret_clear(struct secret *secret);
void proxy_clear(struct proxy *proxy);
void policy_tool_clear(struct policy_tool *tool);

/* Whether any connection could go through the gateway, a tool's included. */
bool policy_needs_gateway(const struct policy *policy);

/* The value of a variable, or NULL. */
const char *policy_var(const struct policy *policy, const char *name);
/* Where an entry of home.copy goes in the private home: as in $USER_HOME, or else at the top. */
const char *policy_place_in_home(const struct policy *policy, const char *path);
/* The rule with this number, or NULL for a built-in reason. */
const struct rule *policy_rule(const struct policy *policy, unsigned number);

/* Whether the rule comes from the user's own file, not from a shipped policy. */
bool rule_is_users(const struct rule *rule);
/* Whether the rule is a files.deny or a files.read_only, which files.exempt can lift. */
bool rule_protects_files(const struct rule *rule);
bool rule_grants_paths(const struct rule *rule);

/* "files.read", "exec.allow" and so on. */
const char *rule_kind_name(enum rule_kind kind);
/* The name of a rule number below RULE_FIRST: "default", "path-too-long" and so on. */
const char *reason_name(unsigned rule);
/* What `process.allow` calls one bit of enum weakening, or NULL if it is none. */
const char *weakening_name(uint32_t bit);
/* Returns the process.allow bit that lifts a built-in reason for a denial, or 0. */
uint32_t weakening_that_lifts(const char *reason);

void origin_prefix(struct error *err, struct origin origin);
/* Both yield -1, and put "FILE:LINE:COLUMN: " in front of the message. */
#define add_origin(err, origin) (origin_prefix(err, origin), -1)
#define fail_at(err, origin, ...) (error_set(err, 0, __VA_ARGS__), add_origin(err, origin))
/* Adds a warning or a note to `list`. */
void remark(struct strings *list, struct origin origin, const char *format, ...) PRINTF(3);
void policy_print_warnings(const struct policy *policy);

/*
 * The capabilities that the policy names, plus those that its process.allow entries need to work.
 */
uint64_t policy_capabilities(const struct policy *policy);

static inline bool policy_has_layer(const struct policy *policy)
{
	return policy->workspace == WORKSPACE_KEEP || policy->workspace == WORKSPACE_DISCARD;
}

static inline const char *mode_name(bool audit_mode)
{
	return audit_mode ? "audit" : "enforce";
}
