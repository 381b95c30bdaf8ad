/* The input is a command line, with a NUL between arguments. None of it may shield a secret. */
#include <assert.h>
#include <stdint.h>
#include <string.h>

#include "secrets/redact.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct redactor *host, *redactor;
	static char *known[] = { "swordfish", "ab" };
	static struct strings values = { known, COUNT(known), 0 };
	AUTO(strings_clear) struct strings args = { 0 };
	AUTO_FREE char *text = xmemdup(data, size);
	struct strings patterns = { (char *[]){ "pin([0-9]*)" }, 1, 1 };
	struct error err;
	size_t index = 0;

	if (!host && redactor_new(&patterns, &host, &err) < 0)
		abort();
	if (!redactor)
		redactor = redactor_with_values(host, &values);
	for (const char *at = text; at <= text + size; at += strlen(at) + 1)
		strings_add(&args, at);
	if (size % 2)
		strings_add(&args, "--password=hunter2");
	redact_args(redactor, &args);
	for (const char *at = text; at <= text + size; at += strlen(at) + 1, index++) {
		assert(strcmp(args.items[index], at) == 0 || strstr(args.items[index], REDACTED));
		assert(!strstr(args.items[index], values.items[0]));
	}
	assert(size % 2 == 0 || !strstr(args.items[index], "hunter2"));
	return 0;
}
