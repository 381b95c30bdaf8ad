/* HOST or HOST:PORT, as in a Host header and in `serve`'s options. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

struct authority {
	char host[256]; /* an IPv6 address keeps its brackets */
	int port;       /* -1 if there is none */
	union {
		struct sockaddr any; /* of AF_UNSPEC if the host is a name other than localhost */
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} address;
};

bool authority_parse(const char *text, struct authority *out);
bool authority_is_loopback(const struct authority *authority);
