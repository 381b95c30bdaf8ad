/* An operator's redaction pattern. One that is accepted must compile and run in little memory. */
#include <stdint.h>

#include "secrets/redact.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(redactor_free_auto) struct redactor *redactor = NULL;
	AUTO(strings_clear) struct strings args = { 0 };
	AUTO_FREE char *pattern = xmemdup(data, size);
	struct error err;

	strings_add(&args, "aab tok_12 b=a");
	if (redactor_new(&(struct strings){ &pattern, 1, 1 }, &redactor, &err) == 0)
		redact_args(redactor, &args);
	return 0;
}
