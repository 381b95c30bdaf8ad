/* Finds a sandbox in the log, newest segment first, so that a long history costs nothing. */
#pragma once

#include "audit/writer.h"

struct found_sandbox {
	char *id;                  /* the caller's to free */
	struct log_position first; /* none of its records comes earlier */
};

/* The sandbox with this id, or the last to start with this name. Returns 1, 0 for none, or -1. */
int log_find_sandbox(const char *state_dir, const char *name_or_id, struct found_sandbox *out,
		     struct error *err);
