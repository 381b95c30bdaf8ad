/* An evidence bundle: a folder that can be checked with nothing but the host's public key. */
#pragma once

#include "reports/evidence/proof.h"
#include "reports/evidence/render.h"

#define KEY_FILE "host.pub"

/* What making or checking a bundle found. Start from all zeroes. */
struct bundle {
	struct manifest manifest;
	struct checkpoint checkpoint;
	struct public_key signer, sender; /* of the checkpoint, and of the files */
	struct assessment assessment;
	struct output output;
	bool rederived;           /* the documents are those that its records give */
	struct strings unchecked; /* signed files that hold none of those documents */
	struct strings uncovered; /* files in the folder that nothing signs */
};

void bundle_clear(struct bundle *bundle);

struct bundle_request {
	const char *state_dir, *out;
	struct selection selection;
	struct kept_checkpoints kept;
	const char *ssp;
	json_t *pins;
};

/*
 * The folder appears whole or not at all. The code is ESRCH if no sandbox was chosen, and EBADMSG
 * if the log is not as it was signed.
 */
int bundle_make(struct bundle_request *request, struct bundle *bundle, struct error *err);

bool bundle_is_in(const char *dir);
/* With no `keys`, it takes the bundle's own. The code is EBADMSG if the bundle is not sound. */
int bundle_check(const char *dir, const struct public_keys *keys, struct kept_checkpoints *kept,
		 struct bundle *bundle, struct error *err);

/* For both of those, once the manifest, checkpoint, signer and output are set. */
int bundle_derive(const char *dir, struct kept_checkpoints *kept, struct bundle *bundle,
		  struct error *err);
