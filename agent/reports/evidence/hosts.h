/* What a bundle shows of each host: whether any sandbox is left out, its clock, and its agent. */
#pragma once

#include "event.pb-c.h"
#include "log/query/cosigned.h"
#include "log/seal/checkpoint.h"
#include "reports/evidence/manifest.h"
#include "reports/evidence/tally.h"

/* One host's share of a bundle. */
struct host_part {
	char folder[sizeof("hosts/4294967295/")]; /* "" in a bundle of one host */
	struct manifest *manifest;                /* the bundle's, or else `own` */
	struct manifest own;
	struct checkpoint checkpoint;
	struct public_key signer;
	struct cosigned cosigned; /* as the manifest lists them */
};

struct host_summary {
	const struct host_part *part;
	unsigned number; /* from 1, or 0 in a bundle of one host */
	char *name;      /* the latest on record, or NULL */
	uint64_t sandboxes, exceptional;

	/* Of the stretch that the manifest says is whole. */
	uint64_t held; /* how many of its records were seen */
	uint64_t first_time, last_time;
	bool opens, closes; /* its ends lie outside the period */
	bool counted;       /* a start in it gave the number of live sandboxes */
	bool lacking;       /* and the bundle has fewer */
	bool padded; /* or has one that may have ended earlier, and so may stand for another */
	bool compared,
		named; /* a start in it gave a digest of their ids; and the bundle has those */

	uint64_t time;   /* of the last record that tells it */
	uint64_t latest; /* the greatest of those that is not in the future */
	char *boot_id;
	uint64_t boot_time;
	uint64_t clock_steps;

	uint64_t heard;             /* the latest time in any record since the agent's start */
	bool started, stopped;      /* the agent has; it has since */
	uint64_t absences, away_ns; /* in the stretch, or while a sandbox ran */
	uint64_t alarms;            /* gaps and unconfined containers, likewise */
};

/* What a record shows about the sandboxes that are running. */
struct host_news {
	bool clock_set, agent_back;
};

/*
 * Takes each of the host's records. `live` is the number of the bundle's sandboxes that have not
 * ended, with any that this record starts. Changes of the clock and the like go into `history`.
 */
struct host_news host_observe(struct host_summary *host, const struct manifest *bundle,
			      const Bailiff__Event *event, size_t live, struct table *history);
/* Call it for each sandbox that has no end in the bundle, with the seq of its last record. */
void host_note_unended(struct host_summary *host, uint64_t last_seq);
/* Fails with EBADMSG if a record of the manifest's stretch is not there. */
int host_check_stretch(const struct host_summary *host, struct error *err);
void host_clear(struct host_summary *host);

const char *host_name(const struct host_summary *host);
/* Whether the bundle proves that it holds every sandbox of the period, as far as the log goes. */
bool host_is_whole(const struct host_summary *host);
/* Says how far that is proved. The caller frees the text. */
char *host_coverage(const struct host_summary *host);
/* Adds a sentence for each thing about the host that a reader must not miss. */
void host_concerns(const struct host_summary *host, const struct manifest *bundle,
		   struct strings *out);
