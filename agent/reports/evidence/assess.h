/*
 * Works out what a bundle's records show. Each sandbox is judged when it ends and then forgotten,
 * to bound memory. Only the policies and writable paths seen so far are remembered. Hosts are taken
 * one after another. For a bundle of version 1 it must give just what that version gave.
 */
#pragma once

#include "reports/evidence/exceptions.h"
#include "reports/evidence/hosts.h"
#include "reports/evidence/sums.h"

#define EVENTS_FILE "events.csv"
#define SANDBOXES_FILE "sandboxes.csv"
#define EXCEPTIONS_FILE "exceptions.csv"

#define NS_PER_MINUTE (60 * NS_PER_SECOND)
#define EXAMPLE_LIMIT 3
#define NAME_SIZE 65

/* How many sandboxes have some fact, with the first few as examples. */
struct sighting {
	uint64_t count;
	struct example {
		char name[NAME_SIZE];
		uint64_t seq; /* the first record that shows it, or 0 */
		unsigned host;
	} examples[EXAMPLE_LIMIT];
};

enum table_kind {
	TABLE_SANDBOXES,
	TABLE_PROBES,
	TABLE_GRANTS,
	TABLE_DENIALS,
	TABLE_DIGESTS,
	TABLE_SHARED,
	TABLE_GAPS,
	TABLE_HOSTS,
	TABLE_HISTORY,
	TABLE_TEMPLATES,
	TABLE_STARTERS,
	TABLE_ORDERS,
	TABLE_APPROVALS,
	TABLE_ACCEPTANCES,
	TABLE_SHARED_PROBES,
	TABLE_COUNT,
};

struct counts {
	/* Quiet denials count only in `quiet`. */
	uint64_t allowed, denied, would_deny, quiet, lost;
};

/* A sandbox whose end has not been seen. */
struct open_sandbox {
	char *id, *name;
	fact_set facts;
	fact_set unproven; /* facts that an earlier policy of this sandbox lacked */
	uint64_t where[FACT_COUNT];
	json_t *digests, *unused; /* objects, keyed by digest and by rule */
	struct counts counts;
	uint64_t first_seq, first_time, last_seq, last_time;
	bool restarted;
	uint32_t writer; /* its name, encoded as in struct writers */
	char *policy, *digest, *mode, *origin, *user, *labels, *namespaces, *command;
	char *template, *like; /* its template's digest; that and the policy's name, for tables */
	char *who, *starter;   /* its caller, with and without the job */
	char *probed_in;       /* the sandbox whose probe it has yet to be credited with, or NULL */
	char *workdir;         /* or NULL if it has none of its own */
	struct strings kept;
	struct findings findings;
	struct map denied; /* its rows in the table of denials */
	uint8_t denied_rows[RANK_COUNT];
};

/*
 * The first sandbox that may write exactly this path, and the first that may write at or beneath
 * it. Each is 1 plus the offset of its name in the assessment's `writers`, or 0 for none.
 */
struct writers {
	uint32_t here, beneath;
};

struct dated_run {
	uint32_t minute; /* since 1970 */
	bool exceptional, denied;
};

struct running_agent {
	uint64_t seq;
	char *name, *digest;
	enum approval_result approval; /* in version 1; later it depends on the sandbox's start */
	bool fallback;
};

struct assessment {
	const struct manifest *manifest;
	struct output *output;
	const struct mapping *mapping;
	FILE *events, *sandboxes, *findings;

	struct sighting seen[FACT_COUNT], absent[FACT_COUNT];
	uint64_t standings[CONTROL_LIMIT][STANDING_COUNT]; /* how many sandboxes have each */
	uint64_t sandbox_count, records;
	struct counts counts;
	struct table tables[TABLE_COUNT];
	struct timeline timeline;
	uint64_t first_time, last_time;

	/* How many sandboxes have an open exception that ranks above low, and an accepted one. */
	uint64_t exceptional, accepted_count;
	struct exceptions exceptions;
	struct map reasons; /* for each sandbox with acceptances, a struct strings of them */
	struct {
		struct sighting yes;
		uint64_t unknown;
	} answers[QUESTION_LIMIT];
	VEC(struct dated_run) trend;
	VEC(struct host_summary) hosts;
	struct strings concerns; /* sentences about hosts */
	struct strings absent_hosts;

	/* The rest is about the host whose records are being read. */
	struct host_summary *host;
	struct map approved; /* from KIND=SHA256, and from KIND, to when it was approved */
	struct map probes;   /* from a sandbox's id to the summary of its probe, under this agent */
	json_t *accepted;    /* as in the manifest, but from the records */
	struct map open;     /* from id to open_sandbox */
	json_t *headless;    /* the ids of sandboxes whose start record was dropped */
	json_t *policies;    /* cached findings for each policy, by digest */
	struct map paths;    /* from path to struct writers */
	VEC(char) writers;   /* the names of those sandboxes, end to end */
	struct running_agent agent;
};

/* The CSV files and the policies go to `output` as records arrive. Clear it even if this fails. */
int assessment_begin(struct assessment *assessment, const struct manifest *manifest,
		     struct output *output, struct error *err);
/* `part` must outlive the assessment. */
void assessment_begin_host(struct assessment *assessment, const struct host_part *part);
void assessment_add(void *context, const Bailiff__Event *event);
/* Fails with EBADMSG if the records belie the host's manifest. */
int assessment_end_host(struct assessment *assessment, struct error *err);
void assessment_finish(struct assessment *assessment);
void assessment_clear(struct assessment *assessment);

/* Returns a control's worst standing over all sandboxes. */
enum standing assessment_standing(const struct assessment *assessment, size_t control);

/* Why a control stands as it does, and what else bears on it. */
struct reasons {
	fact_set against, doubts, missing, support;
};

struct reasons assessment_reasons(const struct assessment *assessment, size_t control);

/* The acceptances of a sandbox in words, or NULL. */
const struct strings *acceptance_reasons(const struct assessment *assessment, unsigned host,
					 const char *id);

/* The rest is shared with observe*.c, which turn records into facts, and with conclude.c. */
void conclude_begin(struct assessment *assessment);
void conclude_sandbox(struct assessment *assessment, struct open_sandbox *sandbox,
		      const char *ending);

void observe_host(struct assessment *assessment, const Bailiff__Event *event);
void observe_sandbox(struct assessment *assessment, struct open_sandbox *sandbox,
		     const Bailiff__Event *event);
void observe_policy(struct assessment *assessment, struct open_sandbox *sandbox,
		    const Bailiff__Event *event);
/* Puts a policy's text in the bundle, and returns its digest in hex, for the caller to free. */
char *keep_policy(struct assessment *assessment, ProtobufCBinaryData text);
void note_facts(struct open_sandbox *sandbox, fact_set facts, uint64_t seq);
/* As note_facts(), for a fact with a rank, and with its cause. */
void note_finding(struct open_sandbox *sandbox, enum fact fact, const char *kind, const char *what,
		  uint64_t seq);
/*
 * Lists a digest in the report, and returns how it compares with the operator's approvals at the
 * event. `given` says that the run itself has already checked it against an approved value.
 */
enum approval_result note_digest(struct assessment *assessment, enum approval_kind kind,
				 const char *name, const char *hex, bool given,
				 const Bailiff__Event *event);
/* Notes what follows from that result, and returns whether the digest was approved in time. */
bool note_approval(struct open_sandbox *sandbox, enum approval_result result, const char *name,
		   uint64_t seq);

/* observe_probes.c */
fact_set observe_trial(struct assessment *assessment, const Bailiff__Event *event);
void observe_shared_probe(struct assessment *assessment, const Bailiff__Event *event);
/* Credits a sandbox with the probe that its start names, if the summary of that has been seen. */
void credit_probe(struct assessment *assessment, struct open_sandbox *sandbox);

/* observe_orders.c */
void observe_order(struct assessment *assessment, const Bailiff__Event *event);
void note_order(struct assessment *assessment, const Bailiff__Event *event, const char *order,
		const char *object, const Bailiff__Caller *caller);
/* `in_full` adds the job and the pod. The caller frees the text. */
char *caller_text(const Bailiff__Caller *caller, bool in_full);
enum approval_result approval_of(const struct assessment *assessment, enum approval_kind kind,
				 const char *hex, uint64_t time);
/* Whether each control that the fact lowers, or else one that notes it, has an acceptance. */
bool is_accepted(const struct assessment *assessment, const char *id, enum fact fact);
int acceptances_check(const struct assessment *assessment, struct error *err);

/* observe_reach.c */
void reach_begin(struct open_sandbox *sandbox, const Bailiff__SandboxStart *start);
bool is_in_workdir(const struct open_sandbox *sandbox, const char *path);
/* For an operation that went ahead. */
void observe_reach(struct open_sandbox *sandbox, const Bailiff__Event *event, const char *target);
/* The gravest fact that a forbidden operation shows, or FACT_COUNT for an expected one. */
enum fact refusal_fact(const Bailiff__Event *event, const char *target);
void note_operation(struct open_sandbox *sandbox, enum fact fact, const Bailiff__Event *event,
		    const char *target);
