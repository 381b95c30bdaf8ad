#include <setjmp.h>
#include <stdarg.h>

#include "base/clock.h"
#include "reports/console/live.h"

#undef fail /* cmocka has its own */
#include <cmocka.h>

/* It lasts as long as the process. */
static struct live *live;

static void set_well(size_t host, uint64_t good_until_ms)
{
	live_set_health(live, host, json_pack("{s:s,s:[]}", "state", "ok", "problems"),
			good_until_ms);
}

static void assert_host(size_t place, const char *state, size_t problems)
{
	AUTO(json_decref_auto) json_t *now = live_snapshot(live);
	const json_t *host = json_array_get(json_object_get(now, "hosts"), place);

	assert_string_equal(json_string_value(json_object_get(host, "state")), state);
	assert_int_equal(json_array_size(json_object_get(host, "problems")), problems);
}

static void health_that_is_not_renewed_becomes_a_problem(__attribute__((unused)) void **state)
{
	live = live_new(2);
	set_well(0, UINT64_MAX);
	set_well(1, monotonic_ms() - 1);
	assert_host(0, "ok", 0);
	assert_host(1, "problem", 1);
	set_well(1, UINT64_MAX);
	assert_host(1, "ok", 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(health_that_is_not_renewed_becomes_a_problem),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
