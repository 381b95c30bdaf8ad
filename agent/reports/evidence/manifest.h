/* manifest.json: what a bundle is of, and all that goes into it besides the records. */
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

/* The value of a sandbox's id, in a map. */
struct listing {
	uint8_t extent;
	bool met; /* the present pass over the records has come to one of its own */
};

enum pin_kind {
	PIN_BAILIFF,
	PIN_POLICY,
	PIN_PROGRAM,
	PIN_KIND_COUNT,
};

struct manifest {
	json_t *document; /* owns the strings and the pins */
	const char *made_by, *created, *selection;
	const char *ssp;      /* or NULL */
	json_t *pins;         /* by kind, lists of digests in hex */
	struct map sandboxes; /* of listings */
};

/* Adds KIND=SHA256 to an object like `pins`. */
int pins_add(json_t *pins, const char *text, struct error *err);
/* Whether `text` may be an `ssp`. */
int ssp_check(const char *text, struct error *err);
const char *extent_name(unsigned extent);

/* The text of a new one, which the caller frees. It lists the sandboxes that were met. */
char *manifest_format(const char *selection, const char *ssp, json_t *pins,
		      const struct map *sandboxes);
/* The code is EPROTONOSUPPORT for a later version's. Clear it even if this fails. */
int manifest_parse(const char *text, size_t size, struct manifest *out, struct error *err);
void manifest_clear(struct manifest *manifest);

enum pin_result {
	NOT_PINNED, /* there is no pin of this kind */
	PIN_HOLDS,
	PIN_DIFFERS,
};

enum pin_result manifest_pin(const struct manifest *manifest, enum pin_kind kind, const char *hex);
