/* The syntax of network rules, and what each covers. */
#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "compile_support.h"
#include "policy/address.h"

#include "bpf/include/endpoint.h"

static void rules_cover_their_endpoints(void **state)
{
	static const struct {
		enum rule_kind kind;
		bool covered;
		const char *rule, *endpoint;
	} cases[] = {
		{ NETWORK_ALLOW, true, "192.0.2.1:443", "192.0.2.1:443" },
		{ NETWORK_ALLOW, false, "192.0.2.1:443", "192.0.2.1:444" },
		{ NETWORK_ALLOW, false, "192.0.2.1:443", "udp://192.0.2.1:443" },
		{ NETWORK_ALLOW, true, "192.0.2.1", "192.0.2.1:65535" },
		{ NETWORK_ALLOW, false, "192.0.2.1", "icmp://192.0.2.1" },
		{ NETWORK_ALLOW, true, "icmp://[2001:db8::1]", "icmp://2001:db8::1" },
		{ NETWORK_ALLOW, true, "192.0.2.128/25:1-1024", "192.0.2.255:1024" },
		{ NETWORK_ALLOW, false, "192.0.2.128/25:1-1024", "192.0.2.127:80" },
		{ NETWORK_ALLOW, true, "192.0.2.1", "[::ffff:192.0.2.1]:80" },
		{ NETWORK_ALLOW, true, "[::ffff:192.0.2.0/120]", "192.0.2.9:80" },
		{ NETWORK_ALLOW, true, "[::ffff:0:0/96]", "192.0.2.9:80" },
		{ NETWORK_ALLOW, false, "[::/0]", "[::ffff:192.0.2.1]:80" },
		{ NETWORK_ALLOW, false, "0.0.0.0/0", "[2001:db8::1]:80" },
		{ NETWORK_ALLOW, true, "2001:db8::/32", "[2001:db8:1::1]:80" },
		{ NETWORK_ALLOW, true, "\\[2001:db8::1\\]:80", "[2001:db8::1]:80" },
		{ NETWORK_ALLOW, true, "127.0.0.1:80", "0.0.0.0:80" },
		{ NETWORK_ALLOW, true, "::1", "[::]:80" },
		{ NETWORK_DENY, true, "192.0.2.13", "udp://192.0.2.13:53" },
		{ NETWORK_DENY, true, "192.0.2.13", "icmp://192.0.2.13" },
		{ NETWORK_DENY, false, "192.0.2.13:1-65535", "icmp://192.0.2.13" },
		{ NETWORK_DENY, false, "tcp://192.0.2.13", "udp://192.0.2.13:53" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		AUTO(draft_free_auto) struct policy *policy = draft_new();
		AUTO(tables_free_auto) struct tables *tables = NULL;
		struct endpoint to;
		struct ruling ruling;
		struct error err;

		draft_rule(policy, cases[i].kind, "%s", cases[i].rule);
		tables = draft_compile(policy);
		assert_int_equal(endpoint_parse(cases[i].endpoint, &to, &err), 0);
		ruling = tables_judge_endpoint(tables, &to);
		if (ruling.rule != (cases[i].covered ? RULE_FIRST : RULE_DEFAULT))
			fail_test("%s against %s", cases[i].rule, cases[i].endpoint);
		assert_int_equal(ruling.flags, cases[i].covered && cases[i].kind == NETWORK_ALLOW);
	}
}

static void listening_and_unix_rules_keep_to_their_keys(void **state)
{
	AUTO(draft_free_auto) struct policy *policy = draft_new();
	AUTO(tables_free_auto) struct tables *tables = NULL;

	(void)state;
	strings_add(&draft_rule(policy, NETWORK_LISTEN, "8000-8999")->excepts, "8443");
	draft_rule(policy, NETWORK_LISTEN, "udp://53");
	draft_rule(policy, NETWORK_UNIX, "/run/db");
	strings_add(&draft_rule(policy, NETWORK_UNIX, "@/tmp/bus-*")->excepts, "@*-root");
	draft_rule(policy, NETWORK_UNIX, "@a?\\*");
	draft_rule(policy, FILES_DENY, "**/admin.sock");
	draft_rule(policy, FILES_WRITE, "/run");
	tables = draft_compile(policy);

	assert_int_equal(judge_listen(tables, KEY_TCP, 8999).flags, RULING_ALLOW);
	assert_int_equal(judge_listen(tables, KEY_TCP, 9000).flags, 0);
	assert_int_equal(judge_listen(tables, KEY_TCP, 8443).flags, 0);
	assert_int_equal(judge_listen(tables, KEY_UDP, 8000).flags, 0);
	assert_int_equal(judge_listen(tables, KEY_UDP, 53).rule, RULE_FIRST + 1);
	assert_int_equal(judge_named(tables, KEY_UNIX_PATH, "/run/db/5432").flags, RULING_ALLOW);
	assert_int_equal(judge_named(tables, KEY_UNIX_PATH, "/run/db2").flags, 0);
	assert_int_equal(judge_named(tables, KEY_UNIX_PATH, "/run/db/admin.sock").rule,
			 RULE_FIRST + 5);
	assert_int_equal(judge_named(tables, KEY_UNIX_PATH, "/tmp/bus-1").flags, 0);
	assert_int_equal(judge_named(tables, KEY_UNIX_ABSTRACT, "/run/db").flags, 0);
	assert_int_equal(judge_named(tables, KEY_UNIX_ABSTRACT, "/tmp/bus-//").flags, RULING_ALLOW);
	assert_int_equal(judge_named(tables, KEY_UNIX_ABSTRACT, "/tmp/bus-root").flags, 0);
	assert_int_equal(judge_named(tables, KEY_UNIX_ABSTRACT, "/tmp/bus-roots").flags,
			 RULING_ALLOW);
	assert_int_equal(judge_named(tables, KEY_UNIX_ABSTRACT, "a?*").flags, RULING_ALLOW);
	assert_int_equal(judge_named(tables, KEY_UNIX_ABSTRACT, "ab*").flags, 0);
	assert_int_equal(judge_named(tables, KEY_UNIX_ABSTRACT, "a?*x").flags, 0);
}

static void faults_come_with_a_remedy(void **state)
{
	static const struct {
		enum rule_kind kind;
		const char *text, *remedy;
	} cases[] = {
		{ NETWORK_ALLOW, "", "host is missing" },
		{ NETWORK_ALLOW, ":443", "host is missing" },
		{ NETWORK_ALLOW, "0.0.0.0:80", "0.0.0.0/0" },
		{ NETWORK_DENY, "[::]", "127.0.0.1" },
		{ NETWORK_DENY, "[::ffff:0.0.0.0]", "127.0.0.1" },
		{ NETWORK_ALLOW, "192.0.2.1/24", "write 192.0.2.0/24" },
		{ NETWORK_ALLOW, "[2001:db8::1/32]", "write [2001:db8::/32]" },
		{ NETWORK_ALLOW, "[::ffff:0:0/95]", "past the prefix" },
		{ NETWORK_ALLOW, "192.0.2.0/33", "from 0 to 32" },
		{ NETWORK_ALLOW, "192.0.2.0/", "from 0 to 32" },
		{ NETWORK_ALLOW, "192.0.2.010", "no leading zeros" },
		{ NETWORK_ALLOW, "127.1", "four decimal numbers" },
		{ NETWORK_ALLOW, "0x7f000001", "four decimal numbers" },
		{ NETWORK_ALLOW, "192.0.2.*", "four decimal numbers" },
		{ NETWORK_ALLOW, "[fe80::1%eth0]:80", "leave out \"%eth0\"" },
		{ NETWORK_ALLOW, "2001:db8::1:443", "in brackets" },
		{ NETWORK_ALLOW, "[2001:db8::]/32", "[2001:db8::/32]" },
		{ NETWORK_ALLOW, "[192.0.2.1]", "not an IPv6 address" },
		{ NETWORK_ALLOW, "192.0.2.1:0", "from 1 to 65535" },
		{ NETWORK_ALLOW, "192.0.2.1:65536", "from 1 to 65535" },
		{ NETWORK_ALLOW, "192.0.2.1:https", "from 1 to 65535" },
		{ NETWORK_ALLOW, "192.0.2.1:", "from 1 to 65535" },
		{ NETWORK_ALLOW, "192.0.2.1:90-80", "write 80-90" },
		{ NETWORK_ALLOW, "icmp://192.0.2.1:8", "leave out \":8\"" },
		{ NETWORK_ALLOW, "https://example.com/path", "write example.com:443" },
		{ NETWORK_ALLOW, "http://[2001:db8::1]/", "write [2001:db8::1]:80" },
		{ NETWORK_ALLOW, "sctp://192.0.2.1:9", "tcp://, udp:// and icmp://" },
		{ NETWORK_ALLOW, "/run/db", "network.unix" },
		{ NETWORK_ALLOW, "api.*.test", "*.name" },
		{ NETWORK_ALLOW, "a..test", "not a host name" },
		{ NETWORK_ALLOW, "a.*.example.com:443", "whole leading labels" },
		{ NETWORK_DENY, "*x.test", "*.name" },
		{ NETWORK_LISTEN, "0", "from 1 to 65535" },
		{ NETWORK_LISTEN, "127.0.0.1:80", "only a TCP or UDP port" },
		{ NETWORK_LISTEN, "icmp://1", "only a TCP or UDP port" },
		{ NETWORK_UNIX, "db.sock", "absolute path" },
		{ NETWORK_UNIX, "@", "@name" },
		{ NETWORK_UNIX, "@a\\", "backslash" },
		{ NETWORK_UNIX, "/run/[", "\\[" },
	};
	struct error err;

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		if (address_check(cases[i].kind, cases[i].text, &err) == 0)
			fail_test("%s was accepted", cases[i].text);
		assert_mentions(err.text, cases[i].text);
		assert_mentions(err.text, cases[i].remedy);
	}
}

static void host_names_are_recognised(void **state)
{
	static const struct {
		const char *text, *name;
		enum host_kind host;
	} cases[] = {
		{ "API.Example.com.:443", "api.example.com", HOST_NAME },
		{ "db", "db", HOST_NAME },
		{ "1.0x.test", "1.0x.test", HOST_NAME },
		{ "*.a.test", "a.test", HOST_ONE_LABEL },
		{ "udp://**.a.test:53", "a.test", HOST_MANY_LABELS },
		{ "*:443", "", HOST_ANY },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct address address;
		struct error err;

		assert_int_equal(address_parse(cases[i].text, &address, &err), 0);
		assert_int_equal(address.host, cases[i].host);
		assert_string_equal(address.name, cases[i].name);
	}
}

static void endpoints_are_single_and_print_plainly(void **state)
{
	static const char *const good[][3] = {
		{ "192.0.2.1:443", "tcp", "192.0.2.1:443" },
		{ "udp://[2001:DB8:0::1]:53", "udp", "[2001:db8::1]:53" },
		{ "[::ffff:0.0.0.0]:80", "tcp", "127.0.0.1:80" },
		{ "icmp://192.0.2.1", "icmp", "192.0.2.1" },
	};
	static const char *const bad[] = { "192.0.2.1", "192.0.2.1:1-2", "192.0.2.0/24:80",
					   "example.com:80", "icmp://192.0.2.1:1" };
	struct endpoint to;
	struct error err;

	(void)state;
	for (size_t i = 0; i < COUNT(good); i++) {
		AUTO_FREE char *text = NULL;

		assert_int_equal(endpoint_parse(good[i][0], &to, &err), 0);
		text = endpoint_format(&to);
		assert_string_equal(protocol_name(to.protocol), good[i][1]);
		assert_string_equal(text, good[i][2]);
	}
	for (size_t i = 0; i < COUNT(bad); i++)
		assert_int_equal(endpoint_parse(bad[i], &to, &err), -1);
}

/* A target or an except as numbers. An IPv6 address is 2001:db8:: with `base` in its last bits. */
struct block {
	size_t rule;
	unsigned protocol, prefix, first_port, last_port;
	uint32_t base;
	bool ipv6, except;
};

static const unsigned PROTOCOLS[] = { KEY_TCP, KEY_UDP, KEY_ICMP };

/* Values cluster at the edges of bytes, so that rules overlap and ranges are split. */
static uint32_t random_number(size_t bytes)
{
	static const uint8_t edges[] = { 0, 1, 2, 127, 128, 254, 255 };
	uint32_t number = 0;

	while (bytes-- > 0)
		number = number << 8 | PICK(edges);
	return number;
}

static unsigned random_port(void)
{
	unsigned port = random_number(2);

	return port ? port : 443;
}

static char *host_text(bool ipv6, uint32_t address, unsigned prefix)
{
	if (ipv6)
		return xasprintf("[2001:db8::%x:%x/%u]", address >> 16, address & 0xffff,
				 96 + prefix);
	return xasprintf("%u.%u.%u.%u/%u", address >> 24, address >> 16 & 0xff, address >> 8 & 0xff,
			 address & 0xff, prefix);
}

static uint32_t mask(unsigned prefix)
{
	return prefix ? ~0u << (32 - prefix) : 0;
}

static void add_random_block(struct block *block, struct strings *texts)
{
	AUTO_FREE char *host = NULL, *text = NULL;
	unsigned one = random_port(), other = dice(2) ? one : random_port();
	char ports[16] = "";

	block->ipv6 = dice(2);
	block->prefix = dice(4) ? 8 + dice(25) : dice(8);
	block->base = (10u << 24 | random_number(3)) & mask(block->prefix);
	block->protocol = dice(2) ? 0 : PICK(PROTOCOLS);
	block->first_port = 0;
	block->last_port = UINT16_MAX;
	if (block->protocol != KEY_ICMP && dice(3)) {
		block->first_port = one < other ? one : other;
		block->last_port = one < other ? other : one;
		snprintf(ports, sizeof(ports), ":%u-%u", block->first_port, block->last_port);
	}
	host = host_text(block->ipv6, block->base, block->prefix);
	text = xasprintf("%s%s%s%s", block->protocol ? protocol_name(block->protocol) : "",
			 block->protocol ? "://" : "", host, ports);
	strings_add(texts, text);
}

static bool block_holds(const struct block *block, enum rule_kind kind, const struct block *to)
{
	bool tcp_only = !block->protocol && !block->except && kind == NETWORK_ALLOW;
	unsigned protocol = tcp_only ? KEY_TCP : block->protocol;

	return block->ipv6 == to->ipv6 && (!protocol || protocol == to->protocol) &&
	       (to->base & mask(block->prefix)) == block->base &&
	       block->first_port <= to->first_port && to->first_port <= block->last_port;
}

static struct ruling scan_rules(const struct policy *policy, const struct block *blocks,
				size_t count, const struct block *to)
{
	uint16_t last[RULE_KIND_COUNT] = { 0 };

	for (size_t rule = 0; rule < policy->rules.count; rule++) {
		enum rule_kind kind = policy->rules.items[rule].kind;
		bool held[2] = { false, false };

		for (const struct block *block = blocks; block < blocks + count; block++)
			held[block->except] |= block->rule == rule && block_holds(block, kind, to);
		if (held[false] && !held[true])
			last[kind] = RULE_FIRST + rule;
	}
	if (last[NETWORK_ALLOW] && !last[NETWORK_DENY])
		return (struct ruling){ last[NETWORK_ALLOW], RULING_ALLOW, 0 };
	return (struct ruling){ last[NETWORK_DENY], last[AUDIT_QUIET] ? RULING_QUIET : 0, 0 };
}

static struct ruling judge_block(const struct tables *tables, const struct block *block)
{
	struct endpoint to = {
		.address = { block->ipv6 ? NETWORK32(0x20010db8) : 0, 0,
			     block->ipv6 ? 0 : NETWORK32(0xffff), NETWORK32(block->base) },
		.port = htons(block->first_port),
		.protocol = block->protocol,
	};

	return tables_judge_endpoint(tables, &to);
}

static void random_rules_agree_with_a_linear_scan(void **state)
{
	static const enum rule_kind kinds[] = { NETWORK_ALLOW, NETWORK_ALLOW, NETWORK_DENY,
						AUDIT_QUIET };
	unsigned seen[RULING_QUIET + 1] = { 0 };

	(void)state;
	for (unsigned seed = 1; seed <= 300; seed++) {
		AUTO(draft_free_auto) struct policy *policy = draft_new();
		AUTO(tables_free_auto) struct tables *tables = NULL;
		struct block blocks[24];

		dice_seed(seed);
		for (size_t i = 0; i < COUNT(blocks); i++) {
			bool fresh = !i || dice(2);
			struct rule *rule;

			if (fresh)
				strings_clear(&draft_rule(policy, PICK(kinds), "random")->targets);
			blocks[i].rule = policy->rules.count - 1;
			blocks[i].except = !fresh && dice(4);
			rule = &policy->rules.items[blocks[i].rule];
			add_random_block(&blocks[i],
					 blocks[i].except ? &rule->excepts : &rule->targets);
		}
		tables = draft_compile(policy);
		for (int i = 0; i < 300; i++) {
			struct block to = PICK(blocks);
			struct ruling got, expected;

			to.base = 10u << 24 | (dice(2) ? to.base : 0) |
				  (random_number(3) & ~mask(dice(4) ? to.prefix : 0));
			to.protocol = PICK(PROTOCOLS);
			to.first_port =
				to.protocol == KEY_ICMP ? 0
				: dice(2)               ? random_port()
					  : (uint16_t)((dice(2) ? to.first_port : to.last_port) +
						       dice(3) - 1);
			got = judge_block(tables, &to);
			expected = scan_rules(policy, blocks, COUNT(blocks), &to);
			if (got.rule != expected.rule || got.flags != expected.flags) {
				draft_print(policy);
				fail_test("seed %u: %x port %u", seed, to.base, to.first_port);
			}
			seen[expected.flags]++;
		}
	}
	for (size_t flags = 0; flags < COUNT(seen); flags++)
		assert_true(seen[flags] > 5000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rules_cover_their_endpoints),
		cmocka_unit_test(listening_and_unix_rules_keep_to_their_keys),
		cmocka_unit_test(faults_come_with_a_remedy),
		cmocka_unit_test(host_names_are_recognised),
		cmocka_unit_test(endpoints_are_single_and_print_plainly),
		cmocka_unit_test(random_rules_agree_with_a_linear_scan),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
