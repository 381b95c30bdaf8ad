#include "policy/load/cluster_names.h"

#include <string.h>

#include "base/text.h"
#include "policy/address.h"
#include "policy/load/document.h"

#define SERVICES ".svc"

/* What follows a name of this kind in full, with its dot. NULL if the name is whole already. */
static char *rest_of(const struct address *address, const char *domain)
{
	const char *last = strrchr(address->name, '.');

	if (is(last, SERVICES) || (is(address->name, "svc") && address->host != HOST_NAME))
		return xstrdup(strchr(domain, '.') + strlen(SERVICES));
	if (!last && address->host == HOST_NAME && !is(address->name, "localhost"))
		return xasprintf(".%s", domain);
	return NULL;
}

static int complete(struct strings *targets, const char *domain, struct error *err)
{
	for (size_t i = 0, count = targets->count; i < count; i++) {
		const char *text = targets->items[i], *scheme = strstr(text, "://"), *end;
		AUTO_FREE char *rest = NULL;
		struct address address;

		if (address_parse(text, &address, err) < 0)
			return -1;
		end = strchrnul(scheme ? scheme + 1 : text, ':');
		/* With a final dot, a name is whole. */
		if (!address_is_name(&address) || end[-1] == '.' ||
		    !(rest = rest_of(&address, domain)))
			continue;
		VEC_PUSH(targets, xasprintf("%.*s%s%s", (int)(end - text), text, rest, end));
		if (address_parse(targets->items[targets->count - 1], &address, err) < 0)
			return -1;
	}
	return 0;
}

int cluster_names_complete(struct policy *policy, const char *domain, struct error *err)
{
	struct address parsed;

	if (address_parse(domain, &parsed, err) < 0 || parsed.host != HOST_NAME ||
	    strchr(domain, ':') || !starts_with(strchrnul(domain, '.'), SERVICES "."))
		return fail(err,
			    POD_DOMAIN " is " QUOTED "; give the domain of the pod's Services, "
				       "as in default.svc.cluster.local",
			    domain);
	VEC_EACH (rule, &policy->rules)
		if ((rule->kind == NETWORK_ALLOW || rule->kind == NETWORK_DENY) &&
		    (complete(&rule->targets, domain, err) < 0 ||
		     complete(&rule->excepts, domain, err) < 0))
			return add_origin(err, rule->origin);
	return 0;
}
