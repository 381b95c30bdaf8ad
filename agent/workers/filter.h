/* The system calls that each worker may make. None can start a program or a process. */
#pragma once

#include "base/error.h"

enum worker_role {
	WORKER_LOG,
	WORKER_NET,
	WORKER_EXPORT,
};

/* Any other call then fails with ENOSYS, which makes a newer C library try an older call. */
int filter_system_calls(enum worker_role role, struct error *err);
