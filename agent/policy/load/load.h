/* Finds a policy and its parents, and makes one effective policy of them. */
#pragma once

#include "policy/request.h"

/*
 * `err->code` is not 0 if the fault is the request's: the named policy cannot be read, or a --var
 * is malformed. The policy's `vars` always hold WORKDIR, HOME and TMPDIR; see policy_var().
 */
int policy_load(const struct policy_request *request, struct policy **out, struct error *err);
/* The same for a policy that is in memory. `request->name` is what messages call it. */
int policy_load_text(const struct policy_request *request, const void *text, size_t size,
		     struct policy **out, struct error *err);
