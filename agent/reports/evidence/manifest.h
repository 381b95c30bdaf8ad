/*
 * manifest.json lists a bundle's sandboxes, and every input to its documents besides the records.
 */
#pragma once

#include "base/json.h"
#include "base/map.h"

#define BUNDLE_VERSION 1
#define MANIFEST_FILE "manifest.json"
#define MANIFEST_LIMIT (32 << 20)
#define BUNDLE_SANDBOX_LIMIT 100000

/* Which of a sandbox's first and last records the bundle has. */
enum extent {
	HAS_START = 1,
	HAS_END = 2,
	WHOLE = HAS_START | HAS_END,
};

/* What a map from sandbox ids holds for each sandbox. */
struct listing {
	uint8_t extent;
	bool met; /* the present pass has seen a record of this sandbox */
};

enum pin_kind {
	PIN_BAILIFF,
	PIN_POLICY,
	PIN_PROGRAM,
	PIN_KIND_COUNT,
};

struct manifest {
	json_t *document; /* owns the strings and the approvals */
	const char *made_by, *created, *selection;
	const char *ssp;      /* the URL of the system security plan, or NULL */
	json_t *pins;         /* the digests from --pin: for each kind, a list in hex */
	struct map sandboxes; /* from id to struct listing */
};

/* Parses KIND=SHA256, the value of --pin, and adds it to `approvals`. */
int pins_add(json_t *pins, const char *text, struct error *err);
/* Checks the value of --ssp, the URL of a system security plan. */
int ssp_check(const char *text, struct error *err);
const char *extent_name(unsigned extent);

/*
 * Returns the text of a new manifest, for the caller to free. It lists the sandboxes marked `met`.
 */
char *manifest_format(const char *selection, const char *ssp, json_t *pins,
		      const struct map *sandboxes);
/* The error's code is EPROTONOSUPPORT for a later format. Clear `out` even if this fails. */
int manifest_parse(const char *text, size_t size, struct manifest *out, struct error *err);
void manifest_clear(struct manifest *manifest);

enum pin_result {
	NOT_PINNED, /* no digest of this kind was approved */
	PIN_HOLDS,
	PIN_DIFFERS,
};

enum pin_result manifest_pin(const struct manifest *manifest, enum pin_kind kind, const char *hex);
