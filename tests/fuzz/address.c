/* The input is the text of a network rule, tried as each kind. */
#include <string.h>

#include "policy/address.h"
#include "policy/compile/tables.h"

#include "bpf/include/endpoint.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
	if (!condition)
		abort();
}

/* Whatever passes the check compiles, and a rule that names one endpoint decides it. */
static void try_rule(enum rule_kind kind, char *text, const struct endpoint *named)
{
	struct rule rule = {
		.kind = kind, .origin.file = "fuzz", .text = text, .targets = { &text, 1, 1 }
	};
	struct policy policy = { .rules = { &rule, 1, 1 } };
	AUTO(tables_free_auto) struct tables *tables = NULL;
	struct error err;

	if (address_check(kind, text, &err) < 0 || address_is_path(kind, text))
		return;
	require(tables_compile(&policy, &tables, &err) == 0);
	if (named)
		require(tables_judge_endpoint(tables, named).rule == RULE_FIRST);
}

static void try_round_trip(const struct endpoint *to)
{
	AUTO_FREE char *shown = endpoint_format(to);
	AUTO_FREE char *text = xasprintf("%s://%s", protocol_name(to->protocol), shown);
	struct endpoint again;
	struct error err;

	require(endpoint_parse(text, &again, &err) == 0 && memcmp(to, &again, sizeof(again)) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = xmemdup(data, size);
	struct endpoint to;
	struct error err;
	bool single = endpoint_parse(text, &to, &err) == 0;

	if (single)
		try_round_trip(&to);
	try_rule(NETWORK_ALLOW, text, single ? &to : NULL);
	try_rule(NETWORK_DENY, text, single ? &to : NULL);
	try_rule(NETWORK_LISTEN, text, NULL);
	try_rule(NETWORK_UNIX, text, NULL);
	return 0;
}
