/* Does a job on files in a child process that has a workload's rights, and none of root's. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

struct rights {
	uid_t uid;
	gid_t gid;
	const gid_t *groups;
	size_t group_count;
	uint64_t capabilities; /* of these, the child keeps only those on files' owners and modes */
};

/* Returns what `job` returns. A caller that is not root does the job itself. */
int rights_run(const struct rights *rights, int (*job)(void *context, struct error *err),
	       void *context, struct error *err);
