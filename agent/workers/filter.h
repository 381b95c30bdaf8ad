/* The system calls that each worker may make. None can start a program or a process. */
#pragma once

#include "base/error.h"

enum worker_role {
	WORKER_LOG,
	WORKER_NET,
	WORKER_EXPORT,
	WORKER_GATEWAY,
	WORKER_CONSOLE, /* no agent starts this one */
};

/*
 * Installs the filter. Other calls fail with ENOSYS, which makes the C library try an older call.
 */
int filter_system_calls(enum worker_role role, struct error *err);
/* The same for a process that only opens and reads files. */
int filter_reader_calls(struct error *err);
