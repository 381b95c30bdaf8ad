/*
 * The facts that can be observed of a sandbox, and how schemas/controls.json maps them to controls.
 */
#pragma once

#include <stdint.h>

#include "base/json.h"

/* In the order of the mapping's `facts`. That of version 1 has only the first of them. */
/* clang-format off */
#define FACTS(X) \
	X(SEALED) X(POLICY_RECORDED) X(HOST_KNOWN) X(DECISIONS) X(OWN_NAMESPACES) X(FAIL_CLOSED) \
	X(PROGRAM_PINNED) X(POLICY_PINNED) X(BAILIFF_PINNED) X(PROBE_READ) X(PROBE_WRITE) \
	X(PROBE_EXEC) X(PROBE_NET) X(PROBE_SIGNAL) X(PROBE_PTRACE) X(PROBE_PRIVILEGE) \
	X(PROBE_STATE) X(PROBE_ALLOWED) X(PROBE_RECORDED) X(PROBE_BREACH) X(PROBE_SILENT) \
	X(PROBE_REFUSED) X(AUDIT_MODE) X(UNENFORCED_FILE) X(UNENFORCED_EXEC) X(UNENFORCED_NET) \
	X(UNENFORCED_PROCESS) X(LOST) X(UNKNOWN_GAP) X(COVERAGE_GAP) X(NO_START) X(NO_END) \
	X(UNSETTLED) X(SIGNED_RECORDS_GONE) X(CONTENT_MISSING) X(LOG_ALARM) X(USE_UNRECORDED) \
	X(FALLBACK) X(ATTACHED) X(HELD_OPEN) X(NOT_APPLIED) X(POLICY_UNREADABLE) X(WEAKENING) \
	X(PATHS_VOID) X(WIDE_READ) X(WIDE_WRITE) X(WIDE_EXEC) X(WIDE_NET) X(WHOLE_IMAGE) \
	X(EXEC_WRITABLE) X(SHARED_WRITE) X(UNPINNED_PROGRAM) X(PIN_MISMATCH) X(TOOLS) \
	X(PROBE_TOOL) X(ROOT) \
	X(CAPABILITIES) X(LISTENS) X(DENIALS) X(CROSSINGS) X(PIN_ENFORCED) X(UNUSED_GRANTS) \
	X(RELOADED) X(REQUESTS_JUDGED) X(REQUEST_DENIED) X(SECRET_USED) X(TRIPPED) \
	X(CREDENTIALS) X(CREDENTIAL_DENIED) X(BROAD_NET) X(NETWORKED) X(DATA_AND_NETWORK) \
	X(WROTE_OUTSIDE) X(MAY_WRITE_OUTSIDE) X(REUSED) X(LAYERED) X(UNCHECKED_SCRIPT) \
	X(APPROVED_LATE) X(UNPROBED) X(AGENT_AWAY) X(CLOCK_WRONG) X(PROBE_SHARED)
/* clang-format on */

#define FACT_NUMBER(name) FACT_##name,
enum fact {
	FACTS(FACT_NUMBER) FACT_COUNT
};

/* A map aligns its values only to a word. */
typedef unsigned __int128 fact_set __attribute__((aligned(8)));
_Static_assert(FACT_COUNT <= 128, "a set of facts is two words");
#define FACT_BIT(fact) ((fact_set)1 << (fact))
#define FACT(name) FACT_BIT(FACT_##name)
#define PROBE_PROOFS (FACT(PROBE_BREACH) - FACT(PROBE_READ))
#define PROBE_FACTS (FACT(AUDIT_MODE) - FACT(PROBE_READ))

/* Of a set that is not empty. */
static inline enum fact first_fact(fact_set facts)
{
	return (uint64_t)facts ? __builtin_ctzll(facts) : 64 + __builtin_ctzll(facts >> 64);
}

/* From best to worst. */
enum standing {
	SUPPORTED,
	NO_EVIDENCE,
	CONTRADICTED,
	STANDING_COUNT,
};

/* How much an exception matters. */
enum rank {
	RANK_NONE,
	RANK_LOW,
	RANK_MEDIUM,
	RANK_HIGH,
	RANK_CRITICAL,
	RANK_COUNT,
};

#define CONTROL_LIMIT 64
#define QUESTION_LIMIT 8

struct question {
	const char *ask, *if_yes, *if_no;
	fact_set yes, unknown;
};

struct control {
	const char *framework, *label, *title, *claim, *limits;
	const char *id;     /* its id in NIST's catalog, or NULL */
	json_t *objectives; /* NIST's ids; a contradiction is reported against the first */
	fact_set needs, contradicted_by, weakened_by, notes;
};

struct mapping {
	json_t *document; /* owns the strings */
	struct {
		const char *name, *seen, *absent;
		int rank;
	} facts[FACT_COUNT];
	struct control controls[CONTROL_LIMIT];
	struct question questions[QUESTION_LIMIT];
	size_t count, fact_count, question_count;
};

/* Returns the mapping for bundles of that version, loaded at the first call. Thread-safe. */
int mapping_get(int version, const struct mapping **out, struct error *err);
const char *rank_name(enum rank rank);

enum standing control_judge(const struct control *control, fact_set facts);
/* "supported", "no evidence" or "contradicted". */
const char *standing_name(enum standing standing);
