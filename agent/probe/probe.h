/* Tests a live sandbox's boundary and records the results. */
#pragma once

#include "probe/trials.h"

struct probe_request {
	const char *state_dir;
	const char *sandbox; /* by name or id */
	/* Both NULL, unless the caller has them at hand. */
	const struct policy *policy;
	const struct tables *tables;
};

/* The code is ESRCH if there is no such sandbox. Call trials_clear() even if this fails. */
int probe_sandbox(const struct probe_request *request, struct trials *trials, struct error *err);
