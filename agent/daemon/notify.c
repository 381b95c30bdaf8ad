#include "daemon/notify.h"

#include <stdlib.h>
#include <systemd/sd-daemon.h>

#include "base/library.h"

#define FUNCTIONS(X) X(sd_notify)
DEFINE_LIBRARY(systemd, "libsystemd.so.0", FUNCTIONS)

void notify_manager(const char *state)
{
	struct error err;

	if (!getenv("NOTIFY_SOCKET"))
		return;
	if (!systemd.sd_notify && systemd_load(&err) < 0)
		error_print(&err);
	else
		systemd.sd_notify(0, state);
}
