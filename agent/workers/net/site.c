#include "workers/net/site.h"

#include <errno.h>
#include <sched.h>
#include <sys/socket.h>

int site_socket(const struct site *site, int family, int type, enum socket_role role)
{
	AUTO_CLOSE int fd = -1;

	if (site->away >= 0 && setns(site->away, CLONE_NEWNET) < 0)
		return -1;
	fd = socket(family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	/* Going on would put every later socket of the agent's within this sandbox's reach. */
	if (site->away >= 0 && setns(site->home, CLONE_NEWNET) < 0)
		abort();
	if (fd < 0 || kernel_tag_socket(site->maps, fd, site->cgroup, role) < 0)
		return -1;
	return TAKE_FD(fd);
}
