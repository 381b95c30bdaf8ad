/* The host's one set of programs. They are pinned, so they stay in force without the agent. */
#pragma once

#include <stdbool.h>

#include "base/memory.h"
#include "kernel/host.h"
#include "kernel/method.h"

enum pin_state {
	PINS_NONE, /* or left half made, in which case no sandbox ever relied on them */
	PINS_OURS,
	PINS_OTHER_BUILD,
};

enum pin_state programs_state(void);
enum method programs_method(void);
/* Fails if the installed programs may be letting calls through, as the host is now set. */
int programs_check_sound(struct error *err);
/*
 * Loads, attaches and pins them all. If another build's are `in_use`, these take over its maps, and
 * its programs go only once these are attached. On failure they stay.
 */
int programs_install(bool in_use, struct error *err);
/* Whatever is still in a sandbox is no longer confined afterwards. */
int programs_remove(struct error *err);

/* A descriptor for a pinned map or program. */
int programs_open(const char *name, struct error *err);
/* Runs one of the programs that are attached to nothing, and returns its result. */
int programs_run(const char *name, void *argument, size_t size, struct error *err);
/* A descriptor for one of the attached programs. It does not keep that attached. */
int programs_open_attached(const char *name, struct error *err);
/* The names of the attached programs. */
void programs_list(struct strings *names);
