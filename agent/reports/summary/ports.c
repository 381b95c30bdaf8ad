#include "reports/summary/ports.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <netdb.h>
#include <stdint.h>
#include <string.h>

#include "base/memory.h"

#define SCHEME_LIMIT 16

static bool continues_name(char byte)
{
	return isalnum((uint8_t)byte) || byte == '.' || byte == '-' || byte == '_';
}

static unsigned port_at(const char *text)
{
	char *end;
	unsigned long port = isdigit((uint8_t)*text) ? strtoul(text, &end, 10) : 0;

	return port && port <= UINT16_MAX && !continues_name(*end) ? port : 0;
}

/* The scheme of the URL whose host is at `host`, or NULL. The caller frees it. */
static char *scheme_before(const char *line, const char *host)
{
	const char *end = host, *start;

	/* Skip back over "user:password@". */
	if (end > line && end[-1] == '@')
		while (end > line && !strchr("/ \n", end[-1]))
			end--;
	if (end - line < 3 || strncmp(end - 3, "://", 3) != 0)
		return NULL;
	end -= 3;
	for (start = end;
	     start > line && end - start < SCHEME_LIMIT && isalpha((uint8_t)start[-1]);)
		start--;
	return xmemdup(start, end - start);
}

static unsigned port_of_mention(const char *line, const char *host, const char *after)
{
	AUTO_FREE char *scheme = scheme_before(line, host);
	const struct servent *service;

	if (*after == ':' && port_at(after + 1))
		return port_at(after + 1);
	/* As in "nc HOST 5432" and "/dev/tcp/HOST/5432". */
	if (!scheme && (*after == ' ' || *after == '/') && port_at(after + 1))
		return port_at(after + 1);
	/* "git@HOST:project" means SSH. */
	if (!scheme && *after == ':' && host > line && host[-1] == '@')
		scheme = xstrdup("ssh");
	service = scheme ? getservbyname(scheme, "tcp") : NULL;
	return service ? ntohs(service->s_port) : 0;
}

unsigned port_in_command(const char *line, const char *name)
{
	unsigned port = 0;

	for (const char *at = line; *name && (at = strcasestr(at, name)); at++) {
		const char *after = at + strlen(name);
		unsigned found = (at > line && continues_name(at[-1])) || continues_name(*after)
					 ? 0
					 : port_of_mention(line, at, after);

		port = found ? found : port;
	}
	return port;
}
