/* The input is each of the small signed things in turn. With no signer, none may pass for signed.
 */
#include <assert.h>
#include <string.h>

#include "audit/checkpoint.h"
#include "evidence/manifest.h"
#include "evidence/sums.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = xmemdup(data, size), *again = NULL;
	AUTO(public_keys_clear) struct public_keys keys = { 0 }, stranger = { 0 };
	AUTO(checkpoint_clear) struct checkpoint checkpoint = { 0 };
	AUTO(manifest_clear) struct manifest manifest = { 0 };
	AUTO(json_decref_auto) json_t *sums = NULL, *pins = json_object();
	struct error err;

	VEC_PUSH(&stranger, (struct public_key){ "the key of nobody in particular" });
	public_keys_parse(text, &keys, &err);
	pins_add(pins, text, &err);
	if (checkpoint_parse(data, size, &checkpoint, &err) == 0)
		assert(log_id_is_sound(checkpoint.log_id) &&
		       !checkpoint_signer(&checkpoint, &stranger));
	assert(!signature_signer(text, data, size, &stranger));
	if (manifest_parse(text, size, &manifest, &err) == 0)
		manifest_pin(&manifest, PIN_POLICY, "");
	if (sums_parse(text, &sums, &err) == 0) {
		again = sums_format(sums);
		assert(strcmp(again, text) == 0 && !strstr(text, ".."));
	}
	return 0;
}
