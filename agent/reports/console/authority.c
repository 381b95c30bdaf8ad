#include "reports/console/authority.h"

#include <arpa/inet.h>
#include <event2/http.h>
#include <string.h>

#include "base/memory.h"

DEFINE_AUTO(struct evhttp_uri, evhttp_uri_free)

static void find_address(struct authority *out)
{
	const char *host = strcasecmp(out->host, "localhost") == 0 ? "127.0.0.1" : out->host;
	AUTO_FREE char *inner = *host == '[' ? xmemdup(host + 1, strlen(host) - 2) : NULL;

	if (inner && inet_pton(AF_INET6, inner, &out->address.v6.sin6_addr) == 1) {
		out->address.v6.sin6_family = AF_INET6;
		out->address.v6.sin6_port = htons(out->port);
	} else if (inet_pton(AF_INET, host, &out->address.v4.sin_addr) == 1) {
		out->address.v4.sin_family = AF_INET;
		out->address.v4.sin_port = htons(out->port);
	}
}

bool authority_parse(const char *text, struct authority *out)
{
	AUTO_FREE char *url = xasprintf("http://%s", text);
	AUTO(evhttp_uri_free_auto)
	struct evhttp_uri *uri = strpbrk(text, "/?#@") ? NULL : evhttp_uri_parse(url);
	const char *host = uri ? evhttp_uri_get_host(uri) : NULL;

	if (!host || !*host || strlen(host) >= sizeof(out->host))
		return false;
	memset(out, 0, sizeof(*out));
	memcpy(out->host, host, strlen(host));
	out->port = evhttp_uri_get_port(uri);
	find_address(out);
	return true;
}

bool authority_is_loopback(const struct authority *authority)
{
	if (authority->address.any.sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&authority->address.v6.sin6_addr);
	return authority->address.any.sa_family == AF_INET &&
	       ntohl(authority->address.v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}
