/* The input is each of the small signed things in turn. With no signer, none may pass for signed.
 */
#include <assert.h>
#include <string.h>

#include "log/seal/cosignature.h"
#include "reports/evidence/manifest.h"
#include "reports/evidence/sums.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The manifest is read in pieces, and must mean what it does to a parser that reads it whole. */
static void compare_listings(const char *text, size_t size, const struct map *sandboxes)
{
	json_error_t fault;
	AUTO(json_decref_auto)
	json_t *whole = json_loadb(text, size, JSON_REJECT_DUPLICATES, &fault);
	const json_t *stated = json_object_get(whole, "sandboxes");
	const struct listing *listing;

	if (!whole && json_error_code(&fault) == json_error_stack_overflow)
		return;
	assert(json_object_size(stated) == map_count(sandboxes));
	MAP_EACH (listing, sandboxes) {
		const json_t *extent = json_object_get(stated, map_key(listing));

		assert(strcmp(json_string_value(extent), extent_name(listing->extent)) == 0);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = xmemdup(data, size), *again = NULL;
	AUTO(public_keys_clear) struct public_keys keys = { 0 }, stranger = { 0 };
	AUTO(checkpoint_clear) struct checkpoint checkpoint = { 0 };
	AUTO(manifest_clear) struct manifest manifest = { 0 };
	AUTO(json_decref_auto) json_t *approvals = json_object();
	AUTO(map_clear) struct map sums = { 0 };
	struct witness_key witness = { "witness.test", { "the key of nobody in particular" } },
			   read;
	struct error err;
	uint64_t seconds;

	if (witness_key_parse(text, &read, &err) == 0)
		assert(!strpbrk(read.name, "\"\\\n "));
	VEC_PUSH(&stranger, (struct public_key){ "the key of nobody in particular" });
	public_keys_parse(text, &keys, &err);
	approvals_add(approvals, text, &err);
	if (checkpoint_parse(data, size, &checkpoint, &err) == 0)
		assert(log_id_is_sound(checkpoint.log_id) &&
		       !checkpoint_signer(&checkpoint, &stranger) &&
		       !cosignature_find(&checkpoint, text, &witness, &seconds));
	if (checkpoint.note)
		free(cosignature_last(&checkpoint, &seconds));
	assert(!signature_signer(text, data, size, &stranger));
	if (manifest_parse(text, size, &manifest, &err) == 0) {
		manifest_approval(&manifest, APPROVAL_POLICY, "");
		compare_listings(text, size, &manifest.sandboxes);
	}
	if (sums_parse(text, &sums, &err) == 0) {
		again = sums_format(&sums);
		assert(strcmp(again, text) == 0 && !strstr(text, ".."));
	}
	return 0;
}
