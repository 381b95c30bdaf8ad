/*
 * Decides who may ask.
 *
 * A browser sends a cookie to every port of a host, and so to any server that a workload has
 * started there. The token is therefore never a cookie. The pages keep it in local storage, which
 * is apart for each port, and send it in a header. A browser cannot add that header when it loads a
 * page or a script, so those requests carry a pass: a cookie that is derived from the token, and
 * opens only the files that are built in.
 */
#pragma once

#include "base/memory.h"

#define PASS_COOKIE "bailiff-pass"

/* All zeroes but for the token, it admits only the loopback's names. */
struct guard {
	char *token, *pass;
	struct strings hosts;
	bool any_address; /* the console listens beyond the loopback */
};

/* Reads the token from `file`, or with NULL makes a random one. */
int guard_take_token(struct guard *guard, const char *file, struct error *err);
int guard_allow_host(struct guard *guard, const char *name, struct error *err);
void guard_clear(struct guard *guard);

/* Each takes a header's value, or NULL: of Host, of Authorization, and of Cookie. */
bool guard_admits_host(const struct guard *guard, const char *value);
bool guard_sees_token(const struct guard *guard, const char *value);
bool guard_sees_pass(const struct guard *guard, const char *value);
