/* The settings of a git configuration file that name other files. */
#pragma once

#include "base/memory.h"

struct git_paths {
	struct strings hooks;     /* core.hooksPath */
	struct strings includes;  /* include.path and includeIf.*.path */
	struct strings worktrees; /* core.worktree */
};

/* Adds the values as they are written. What git would refuse is passed over. */
void git_config_read(const char *text, struct git_paths *out);
void git_paths_clear(struct git_paths *paths);
