#include "reports/console/listener.h"

#include <errno.h>
#include <event2/util.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "base/text.h"
#include "reports/console/authority.h"

/* A browser cannot go to the address that stands for all. */
static const char *host_to_visit(const char *host)
{
	return is(host, "0.0.0.0") ? "127.0.0.1" : is(host, "[::]") ? "[::1]" : host;
}

int listener_open(const char *address, struct listener *out, struct error *err)
{
	AUTO_CLOSE int fd = -1;
	struct authority place;
	socklen_t size = sizeof(place.address);

	if (!authority_parse(address, &place) || place.port < 0 || !place.address.any.sa_family)
		return fail(err,
			    "cannot listen on \"%s\"; write an address and a port, such as "
			    "127.0.0.1:9470 or [::1]:9470",
			    address);
	fd = socket(place.address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0 || evutil_make_listen_socket_reuseable(fd) < 0 ||
	    bind(fd, &place.address.any, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
	    getsockname(fd, &place.address.any, &size) < 0)
		return errno == EADDRINUSE
			       ? fail(err, "%s is in use; choose another port with --listen",
				      address)
			       : fail_errno(err, "cannot listen on %s", address);
	out->url = xasprintf("http://%s:%u", host_to_visit(place.host),
			     ntohs(place.address.any.sa_family == AF_INET
					   ? place.address.v4.sin_port
					   : place.address.v6.sin6_port));
	out->loopback = authority_is_loopback(&place);
	out->fd = TAKE_FD(fd);
	return 0;
}

void listener_close(struct listener *listener)
{
	close_descriptor(&listener->fd);
	free(TAKE(listener->url));
}
