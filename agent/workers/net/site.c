#include "workers/net/site.h"

#include <errno.h>

#include "workers/worker.h"

int site_socket(const struct site *site, int family, int type, enum socket_role role)
{
	Bailiff__WorkerRequest request = BAILIFF__WORKER_REQUEST__INIT;
	Bailiff__SocketRequest wanted = BAILIFF__SOCKET_REQUEST__INIT;
	struct error err = { .code = EMFILE };
	int fd = -1;

	wanted.cgroup = site->cgroup;
	wanted.ipv6 = family == AF_INET6;
	wanted.stream = type == SOCK_STREAM;
	wanted.upstream = role == SOCKET_UPSTREAM;
	request.kind_case = BAILIFF__WORKER_REQUEST__KIND_SOCKET;
	request.socket = &wanted;
	if (worker_ask(&request, NULL, &fd, &err) < 0 || fd < 0)
		errno = err.code;
	return fd;
}
