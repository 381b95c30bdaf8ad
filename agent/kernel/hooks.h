/* The kernel's functions that the programs attach to, from its BTF. */
#pragma once

#include <stdbool.h>

#include "base/memory.h"
#include "kernel/method.h"

struct hook {
	int function; /* its id, or 0 if the kernel has none */
	int arguments;
	bool can_refuse;
};

struct hooks;

int hooks_read(struct hooks **out, struct error *err);
void hooks_free(struct hooks *hooks);
DEFINE_AUTO(struct hooks, hooks_free)

/* Finds the LSM hook `name` or, for fmod_ret, the security_*() function that calls it. */
struct hook hooks_find(const struct hooks *hooks, enum method method, const char *name);
/* Finds by its exact name a function that is not a hook, and that a program only observes. */
struct hook hooks_find_function(const struct hooks *hooks, const char *name);
bool hooks_have_casts(const struct hooks *hooks);
