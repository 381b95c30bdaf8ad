/* Any bytes are refused with a place, or give a policy whose description loads as the same. */
#include <string.h>

#include "policy/load/describe.h"
#include "policy/load/load.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	const struct policy_request request = { .name = "fuzz.yaml", .any_workdir = true };
	AUTO(policy_free_auto) struct policy *first = NULL, *second = NULL;
	AUTO_FREE char *before = NULL, *after = NULL;
	struct error err;

	if (policy_load_text(&request, size ? bytes : (const uint8_t *)"", size, &first, &err) <
	    0) {
		if (!strchr(err.text, ':'))
			abort();
		return 0;
	}
	before = policy_json(first);
	if (policy_load_text(&request, before, strlen(before), &second, &err) < 0) {
		/* Written out, a policy can be longer than it was. */
		if (strstr(err.text, "limit") || strstr(err.text, "longer than"))
			return 0;
		error_print(&err);
		abort();
	}
	after = policy_json(second);
	if (strcmp(before, after) != 0) {
		fprintf(stderr, "%s\n%s\n", before, after);
		abort();
	}
	return 0;
}
