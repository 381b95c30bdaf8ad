/* The line of a policy that would turn a recorded denial into an allow. */
#include <string.h>

#include "audit/summary.h"
#include "base/text.h"
#include "bpf/endpoint.h"
#include "policy/address.h"
#include "policy/suggest.h"

/* A thread's number differs in the next run. The kernel has made a process's own into "self". */
static char *suggest_for_any_run(enum access access, const char *path)
{
	static const char threads[] = " /proc/self/task/";
	AUTO_FREE char *rule = suggest_path(access, path);
	const char *number = strchr(rule, ' ');

	if (strncmp(number, threads, strlen(threads)) != 0)
		return TAKE(rule);
	number += strlen(threads);
	return xasprintf("%.*s*%s", (int)(number - rule), rule, number + strcspn(number, "/"));
}

static char *path_remedy(const struct denial *denial)
{
	static const struct {
		const char *action;
		enum access access;
	} accesses[] = {
		{ "read", ACCESS_READ }, { "watch", ACCESS_READ }, { "list", ACCESS_LIST },
		{ "exec", ACCESS_EXEC }, { "map", ACCESS_MAP },
	};
	AUTO_FREE char *first = NULL;
	AUTO_FREE char *second = NULL;

	for (size_t i = 0; i < COUNT(accesses); i++)
		if (is(denial->action, accesses[i].action))
			return suggest_for_any_run(accesses[i].access, denial->target);
	first = suggest_for_any_run(ACCESS_WRITE, denial->target);
	if (denial->destination[0] != '/')
		return TAKE(first);
	second = suggest_path(ACCESS_WRITE, denial->destination);
	return xasprintf("%s and %s", first, second);
}

static char *network_remedy(const struct denial *denial)
{
	AUTO_FREE char *text = xasprintf("%s://%s", denial->protocol, denial->target);
	const char *port = strrchr(denial->destination, ':');
	struct endpoint peer;
	struct address named;
	struct error ignored;

	if (is(denial->protocol, "unix"))
		return suggest_unix(denial->target);
	if (is(denial->action, "accept") && port)
		return xasprintf("network.listen: %s%s",
				 is(denial->protocol, "udp") ? "udp://" : "", port + 1);
	if (address_parse(text, &named, &ignored) == 0 && named.host == HOST_NAME)
		return suggest_name(named.name, named.protocol, named.first_port);
	return endpoint_parse(text, &peer, &ignored) == 0 ? suggest_endpoint(&peer) : NULL;
}

char *denial_remedy(const struct denial *denial)
{
	uint32_t weakening = weakening_that_lifts(denial->rule);

	if (weakening)
		return xasprintf("process.allow: %s", weakening_name(weakening));
	/* No allow beats a deny rule, or the other built-in reasons. */
	if (!is(denial->rule, reason_name(RULE_DEFAULT)))
		return suggest_exemption(denial->rule, denial->target, denial->destination);
	if (is(denial->type, "net"))
		return network_remedy(denial);
	if (is(denial->type, "dns"))
		return denial->port ? suggest_name(denial->target, KEY_TCP, denial->port)
				    : suggest_lookup(denial->target);
	if (is(denial->action, "capability"))
		return xasprintf("process.capabilities: %s", denial->target);
	if (is(denial->action, "use"))
		return xasprintf("process.allow: %s", denial->target);
	return denial->target[0] == '/' ? path_remedy(denial) : NULL;
}
