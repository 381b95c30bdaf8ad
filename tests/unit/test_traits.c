/* What makes runs comparable in the index of runs. */
#include <setjmp.h>
#include <stdarg.h>

#include "event/fields.h"
#include "reports/index/traits.h"

#undef fail /* cmocka has its own */
#include <cmocka.h>

static char *pattern_of(Bailiff__Event event, enum action action, enum trait_kind kind)
{
	Bailiff__Pair pairs[] = { { .key = "WORKDIR", .value = field_of("/srv/jobs/alpha/work") },
				  { .key = "USER_HOME", .value = field_of("/home/me") },
				  { .key = "ROOT", .value = field_of("/") } };
	Bailiff__SandboxStart start = { .vars = (Bailiff__Pair *[]){ pairs, pairs + 1, pairs + 2 },
					.n_vars = COUNT(pairs) };
	struct trait traits[TRAITS_PER_RECORD];

	event_set_action(&event, action);
	for (size_t i = 0, count = traits_of_record(&event, traits); i < count; i++)
		if (traits[i].kind == kind)
			return trait_pattern(&traits[i], &event, &start);
	return xstrdup("none");
}

static Bailiff__Event denial_of(const char *target)
{
	Bailiff__Event event = BAILIFF__EVENT__INIT;

	event.verdict = BAILIFF__VERDICT__DENIED;
	event.target = field_of(target);
	return event;
}

static void expect(Bailiff__Event event, enum action action, enum trait_kind kind,
		   const char *wanted)
{
	AUTO_FREE char *pattern = pattern_of(event, action, kind);

	assert_string_equal(pattern, wanted);
}

static void paths_lose_what_differs_in_each_run(void **state)
{
	static const char *const cases[][2] = {
		{ "/srv/jobs/alpha/work/a.out", "$WORKDIR/a.out" },
		{ "/srv/jobs/alpha/work", "$WORKDIR" },
		{ "/srv/jobs/alpha/workshop", "$WORKDIR/../workshop" },
		{ "/home/me/.ssh/id_rsa", "$USER_HOME/.ssh/id_rsa" },
		{ "/proc/42/environ", "/proc/*/environ" },
		{ "/tmp/pip-install-qwertyui/setup.py", "/tmp/*/setup.py" },
		{ "/tmp/tmpab_cdefg.sh", "/tmp/tmp*.sh" },
		{ "/tmp/tmp.abcdefghij", "/tmp/tmp.*" },
		{ "/tmp/payload", "/tmp/payload" },
		{ "/data/tmp", "/data/tmp" },
		{ "/data/out-20260101-1200.json", "/data/out-*.json" },
		{ "/data/9b1deb4d-abcd-4bad-9bdd-2b0d7b3dcb6d/x", "/data/*/x" },
		{ "/data/.lock.aBcDeF", "/data/.lock.*" },
		{ "/usr/bin/sha256sum", "/usr/bin/sha256sum" },
		{ "/data/\xff\n", "/data/\\xff\\x0a" },
		{ "/data/123-miner", "/data/*-miner" },
		{ "/data/task101.txt", "/data/task*.txt" },
		{ "/data/fe12345/x", "/data/*/x" },
		{ "/", "/" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		expect(denial_of(cases[i][0]), ACTION_READ, TRAIT_DENIAL, cases[i][1]);
		expect(denial_of(cases[i][0]), ACTION_EXEC, TRAIT_PROGRAM, cases[i][1]);
	}
}

static void a_host_is_its_name_or_else_its_address(void **state)
{
	Bailiff__Event named = denial_of("192.0.2.1:443"), local = denial_of("/run/x.sock");

	(void)state;
	named.name = field_of("api.test");
	local.protocol = "unix";
	expect(named, ACTION_CONNECT, TRAIT_HOST, "api.test:443");
	expect(denial_of("[2001:db8::1]:53"), ACTION_SEND, TRAIT_HOST, "[2001:db8::1]:53");
	expect(denial_of("127.0.0.1:40123"), ACTION_CONNECT, TRAIT_HOST, "127.0.0.1:*");
	expect(denial_of("0.0.0.0:80"), ACTION_BIND, TRAIT_DENIAL, "bind 0.0.0.0:80");
	expect(denial_of("a123.test"), ACTION_RESOLVE, TRAIT_HOST, "a123.test");
	expect(local, ACTION_CONNECT, TRAIT_HOST, "none");
	expect(local, ACTION_CONNECT, TRAIT_DENIAL, "/run/x.sock");
}

static void what_is_expected_is_not_compared(void **state)
{
	Bailiff__Event quiet = denial_of("/a"), allowed = denial_of("/a");

	(void)state;
	quiet.quiet = true;
	allowed.verdict = BAILIFF__VERDICT__ALLOWED;
	expect(quiet, ACTION_READ, TRAIT_DENIAL, "none");
	expect(quiet, ACTION_EXEC, TRAIT_PROGRAM, "none");
	expect(allowed, ACTION_READ, TRAIT_DENIAL, "none");
	expect(allowed, ACTION_EXEC, TRAIT_PROGRAM, "/a");
}

static void neighbours_share_a_family(void **state)
{
	static const char *const cases[][2] = {
		{ "/usr/bin/nc", "/usr/bin" },    { "/tmp/abc", "/tmp" },
		{ "/srv/out/abc/x", "/srv/out" }, { "$WORKDIR/a/b", "$WORKDIR" },
		{ "signal *", "signal" },         { "/", "/" },
	};

	(void)state;
	for (size_t i = 0; i < COUNT(cases); i++) {
		AUTO_FREE char *family = field_text(trait_family(TRAIT_DENIAL, cases[i][0]));

		assert_string_equal(family, cases[i][1]);
	}
	assert_string_equal((char *)trait_family(TRAIT_HOST, "a.b.cdn.test").data, ".cdn.test");
	assert_int_equal(trait_family(TRAIT_HOST, "192.0.2.1").len, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(paths_lose_what_differs_in_each_run),
		cmocka_unit_test(a_host_is_its_name_or_else_its_address),
		cmocka_unit_test(what_is_expected_is_not_compared),
		cmocka_unit_test(neighbours_share_a_family),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
