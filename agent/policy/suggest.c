#include "policy/suggest.h"

#include "bpf/decide.h"
#include "policy/address.h"
#include "policy/pattern.h"
#include "policy/vars.h"

/* decide.h asks for this; only its struct endpoint is used here. */
static const union cell *table_cell(void *table, __u32 index)
{
	return (const union cell *)table + index;
}

static char *suggest_literal(enum rule_kind kind, const char *literal)
{
	AUTO_FREE char *pattern = pattern_escape(literal);
	AUTO_FREE char *quoted = vars_quote(pattern, FORM_PATTERN);

	return xasprintf("%s: %s", rule_kind_name(kind), quoted);
}

char *suggest_path(enum access access, const char *path)
{
	static const enum rule_kind kinds[ACCESS_COUNT] = {
		[ACCESS_READ] = FILES_READ,    [ACCESS_LIST] = FILES_LIST,
		[ACCESS_WRITE] = FILES_WRITE,  [ACCESS_EXEC] = EXEC_ALLOW,
		[ACCESS_MAP] = EXEC_LIBRARIES, [ACCESS_MOVE] = FILES_WRITE,
	};

	return suggest_literal(kinds[access], path);
}

char *suggest_endpoint(const struct endpoint *to)
{
	AUTO_FREE char *address = endpoint_format(to);
	const char *kind = rule_kind_name(NETWORK_ALLOW);

	if (to->protocol == KEY_TCP)
		return xasprintf("%s: %s", kind, address);
	return xasprintf("%s: %s://%s", kind, protocol_name(to->protocol), address);
}

char *suggest_unix(const char *address)
{
	return suggest_literal(NETWORK_UNIX, address);
}
