/*
 * This folder makes and checks evidence bundles. A bundle is a folder of records and reports that
 * can be verified with nothing but the host's public key.
 *
 * bundle.c makes one and check.c verifies one. choose.h selects the sandboxes, proof.h copies their
 * records with Merkle proofs, and manifest.h and sums.h list and sign the files. assess.h turns
 * records into facts, mapping.h relates facts to controls, and render.h and csv.h write the
 * documents.
 */
#pragma once

#include "reports/evidence/proof.h"
#include "reports/evidence/render.h"

#define KEY_FILE "host.pub"

/* What making or checking a bundle found. Start from all zeroes. */
struct bundle {
	struct manifest manifest;
	struct checkpoint checkpoint;
	/* The keys that signed the checkpoint and the files. */
	struct public_key signer, sender;
	struct assessment assessment;
	struct output output;
	bool rederived;           /* the documents match those derived from the records */
	struct strings unchecked; /* signed files that could not be derived again */
	struct strings uncovered; /* files in the folder that nothing signs */
};

void bundle_clear(struct bundle *bundle);

struct bundle_request {
	const char *state_dir, *out;
	struct selection selection;
	struct saved_checkpoints saved;
	const char *ssp;
	json_t *approvals;
};

/*
 * The folder appears whole or not at all. The code is ESRCH if no sandbox was chosen, and EBADMSG
 * if the log is not as it was signed.
 */
int bundle_make(struct bundle_request *request, struct bundle *bundle, struct error *err);

bool bundle_is_in(const char *dir);
/* With no `keys`, it takes the bundle's own. The code is EBADMSG if the bundle is not sound. */
int bundle_check(const char *dir, const struct public_keys *keys, struct saved_checkpoints *saved,
		 struct bundle *bundle, struct error *err);

/* Derives the documents from the records. Set the manifest, checkpoint, signer and output first. */
int bundle_derive(const char *dir, struct saved_checkpoints *saved, struct bundle *bundle,
		  struct error *err);
