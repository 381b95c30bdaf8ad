/*
 * Reads one sandbox's records, and checks them against the signed checkpoints that follow them.
 * The cost is that of the segments in which it has records, however long the log is.
 */
#pragma once

#include "event.pb-c.h"
#include "log/files.h"

enum proof {
	PROOF_UNCHECKED, /* there is no key, or the records came from a feed */
	PROOF_SIGNED,    /* every record that was read is as it was signed */
	PROOF_PENDING,   /* so are `signed_records` of them, and the rest await a checkpoint */
	PROOF_FAILED,
};

struct stretch {
	const char *sandbox_id;
	uint64_t first_segment; /* the one with the start record, or 0 if that is not known */
	void (*on_record)(void *context, const Bailiff__Event *event);
	void *context;

	char *log_id;
	uint64_t records, signed_records;
	uint64_t missing; /* by the sandbox's own count of its records */
	bool ended;
	bool forgotten; /* it has no end, and yet a later header does not list it as live */
	Bailiff__Event
		*listed; /* if its start record is missing, a header's unsigned copy; or NULL */
	char *damage;    /* the first that may have taken records of this sandbox, or NULL */
	enum proof proof;
	bool overdue; /* the proof is pending or unchecked, and should not be */
	char *reason; /* why the proof failed or was not checked */
	char *signer; /* the key's fingerprint, or NULL */
};

/* Damage is no error. Fails only if the log cannot be read. */
int stretch_read(const char *state_dir, struct stretch *stretch, struct error *err);
void stretch_clear(struct stretch *stretch);
